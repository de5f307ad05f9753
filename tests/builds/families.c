/* usage: families NAME
 * It is linked to a library that has only this family, by CUBEMM_ONLY_F32 or else by the switches of the others. That
 * must multiply it as the whole library does, and refuse every other by the name of its switch. */
#include "cubemm.h"
#include "tests/conformance/element.h"
#include "tests/unit/copies.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

extern const library_copy whole_library;

typedef struct member {
    const char *family;
    cubemm_type lhs, rhs, out;
} member;

static const member members[] = {
    {"F32", CUBEMM_F32, CUBEMM_F32, CUBEMM_F32},       {"F64", CUBEMM_F64, CUBEMM_F64, CUBEMM_F64},
    {"F16", CUBEMM_F16, CUBEMM_F16, CUBEMM_F32},       {"F16", CUBEMM_F16, CUBEMM_F16, CUBEMM_BF16},
    {"BF16", CUBEMM_BF16, CUBEMM_BF16, CUBEMM_F32},    {"BF16", CUBEMM_BF16, CUBEMM_BF16, CUBEMM_F16},
    {"I8", CUBEMM_I8, CUBEMM_I8, CUBEMM_I32},          {"I8", CUBEMM_I8, CUBEMM_U8, CUBEMM_I32},
    {"I8", CUBEMM_U8, CUBEMM_U8, CUBEMM_I32},          {"INT", CUBEMM_I16, CUBEMM_I16, CUBEMM_I32},
    {"INT", CUBEMM_U16, CUBEMM_U16, CUBEMM_I32},       {"INT", CUBEMM_U32, CUBEMM_U32, CUBEMM_U32},
    {"INT", CUBEMM_I64, CUBEMM_I64, CUBEMM_I64},       {"QUANTIZED", CUBEMM_F32, CUBEMM_E4M3, CUBEMM_F16},
    {"QUANTIZED", CUBEMM_F16, CUBEMM_BF16, CUBEMM_F32}};

/* M, N and K: a square, one row, a few, some columns beyond the last tile, and a short lhs. */
static const int64_t shapes[][3] = {{4, 4, 4}, {1, 70, 90}, {3, 130, 40}, {50, 17, 120}, {20, 45, 130}};

enum { MOST = 1 << 13, LAYOUTS = 12 };

static uint64_t x[MOST], w[MOST], addends[MOST], expected[MOST], actual[MOST];
static cubemm_error error;
static const char *kept;
static const member *tested;

typedef struct product {
    cubemm_tensor lhs, rhs, out;
    cubemm_options options;
} product;

static void require(bool holds, const char *what) {
    if (holds) return;
    (void)fprintf(stderr, "%s by %s: %s. %s\n", cubemm_type_name(tested->lhs), cubemm_type_name(tested->rhs), what,
                  error.message);
    exit(EXIT_FAILURE);
}

/* Ones and twos, whose sums are exact in any order. */
static void fill(void *data, cubemm_type type, uint64_t seed) {
    for (size_t i = 0; i < MOST; i++) {
        const bool is_two = mix(seed, i) % 2;
        if (type == CUBEMM_E4M3)
            ((uint8_t *)data)[i] = is_two ? 0x40 : 0x38;
        else
            store_element(type, (char *)data + i * cubemm_type_size(type), 1 + is_two);
    }
}

/* Layout 0 is row-major, 1 column-major, and 2 neither. */
static cubemm_tensor matrix(const void *data, cubemm_type type, int64_t rows, int64_t cols, int layout) {
    const int64_t shape[] = {rows, cols}, strides[][2] = {{cols, 1}, {1, rows}, {2 * cols, 2}};
    return cubemm_strided(data, type, 2, shape, strides[layout]);
}

static product product_of(const int64_t shape[3], int layouts) {
    product made = {matrix(x, tested->lhs, shape[0], shape[2], layouts % 2),
                    matrix(w, tested->rhs, shape[2], shape[1], layouts / 2 % 2),
                    matrix(actual, tested->out, shape[0], shape[1], layouts / 4),
                    {.error = &error}};
    made.options.bias = cubemm_row_major(addends, tested->out, 1, shape[1]);
    if (layouts % 3 == 0 && !is_integer_type(tested->out)) {
        made.options.activation = CUBEMM_ACTIVATION_LEAKY_RELU;
        made.options.activation_parameter = 0.5;
    }
    return made;
}

static void expect_same_product(const int64_t shape[3], int layouts) {
    const product p = product_of(shape, layouts);
    const double alpha = p.options.activation ? -1 : 1;
    cubemm_plan ours, theirs;
    memcpy(actual, addends, sizeof actual);
    memcpy(expected, addends, sizeof expected);
    require(!cubemm_gemm(alpha, p.lhs, p.rhs, 1, p.out, &p.options) &&
                !cubemm_plan_gemm(&ours, alpha, p.lhs, p.rhs, 1, p.out, &p.options) &&
                !whole_library.plan(&theirs, alpha, p.lhs, p.rhs, 1, p.out, &p.options) &&
                !whole_library.run(&theirs, x, w, expected, &p.options),
            "it is refused");
    require(strcmp(ours.kernel->name, theirs.kernel->name) == 0, "it gets another kernel");
    require(memcmp(actual, expected, sizeof actual) == 0, "it gives another result");
}

static void expect_refusal(cubemm_status status, const char *way) {
    char name[32] = "CUBEMM_ONLY_F32 ";
    if (strcmp(kept, "F32") != 0) (void)snprintf(name, sizeof name, "CUBEMM_NO_%s ", tested->family);
    require(status == CUBEMM_UNAVAILABLE && strstr(error.message, name) && memcmp(actual, expected, sizeof actual) == 0,
            way);
}

static void expect_refusals(const int64_t shape[3]) {
    const int64_t m = shape[0], n = shape[1], k = shape[2];
    const int by_rows = CUBEMM_ROW_MAJOR, as_is = CUBEMM_NO_TRANSPOSE;
    const cubemm_options bare = {.error = &error};
    const product p = product_of(shape, 0);
    cubemm_options packing = bare;
    cubemm_packed *packed;
    cubemm_plan plan;
    memcpy(expected, actual, sizeof actual);
    expect_refusal(cubemm_matmul(p.lhs, p.rhs, p.out, &bare), "cubemm_matmul");
    expect_refusal(cubemm_gemm(0, p.lhs, p.rhs, 2, p.out, &p.options), "cubemm_gemm");
    expect_refusal(cubemm_plan_gemm(&plan, 1, p.lhs, p.rhs, 0, p.out, &bare), "cubemm_plan_gemm");
    require(!whole_library.plan(&plan, 1, p.lhs, p.rhs, 0, p.out, &bare), "the whole library cannot plan it");
    expect_refusal(cubemm_run(&plan, x, w, actual, &bare), "cubemm_run");
    expect_refusal(cubemm_run_worker(&plan, 0, 0, 1, x, w, actual, &bare), "cubemm_run_worker");
    if (p.lhs.type == CUBEMM_F64)
        expect_refusal(
            cubemm_dgemm(by_rows, as_is, as_is, m, n, k, 1, p.lhs.data, k, p.rhs.data, n, 0, p.out.data, n, &bare),
            "cubemm_dgemm");
    if (p.rhs.type == CUBEMM_F32)
        expect_refusal(
            cubemm_sgemm(by_rows, as_is, as_is, m, n, k, 1, p.lhs.data, k, p.rhs.data, n, 0, p.out.data, n, &bare),
            "cubemm_sgemm");
    if (p.rhs.type == CUBEMM_E4M3) {
        const cubemm_tensor floats = cubemm_row_major(actual, CUBEMM_F32, k, n);
        expect_refusal(cubemm_quantize(floats, p.rhs, &bare), "cubemm_quantize");
        expect_refusal(cubemm_dequantize(p.rhs, floats, &bare), "cubemm_dequantize");
        return; /* it cannot be packed */
    }
    expect_refusal(cubemm_pack_rhs(&packed, p.lhs.type, m, p.rhs, &bare), "cubemm_pack_rhs");
    require(!whole_library.pack(&packed, p.lhs.type, m, p.rhs, &bare), "the whole library cannot pack it");
    packing.packed_rhs = packed;
    expect_refusal(cubemm_matmul(p.lhs, p.rhs, p.out, &packing), "options.packed_rhs");
    cubemm_packed_destroy(packed);
}

static void expect_no_complex(void) {
    static const member pairs = {"COMPLEX", CUBEMM_C32, CUBEMM_C32, CUBEMM_C32};
    const cubemm_options bare = {.error = &error};
    const double one[] = {1, 0};
    tested = &pairs;
    const product p = product_of(shapes[0], 0);
    memcpy(expected, actual, sizeof actual);
    expect_refusal(cubemm_matmul(p.lhs, p.rhs, p.out, &bare), "cubemm_matmul");
    expect_refusal(cubemm_zgemm(CUBEMM_ROW_MAJOR, CUBEMM_NO_TRANSPOSE, CUBEMM_NO_TRANSPOSE, 4, 4, 4, one, x, 4, w, 4,
                                one, actual, 4, &bare),
                   "cubemm_zgemm");
}

/* Kernels that decode name no types. */
static bool has_kernel(void) {
    const bool decodes = strcmp(tested->family, "QUANTIZED") == 0;
    const cubemm_type lhs = decodes ? CUBEMM_NO_TYPE : tested->lhs == CUBEMM_U32 ? CUBEMM_I32 : tested->lhs;
    for (int i = 0; i < cubemm_cpu_kernel_count(); i++)
        if (cubemm_cpu_kernel(i)->blueprint.lhs == lhs) return true;
    return false;
}

int main(int argc, char **argv) {
    if (argc != 2) return EXIT_FAILURE;
    kept = argv[1];
    for (tested = members; tested < members + COUNT(members); tested++) {
        const bool is_kept = strcmp(tested->family, kept) == 0;
        require(has_kernel() == is_kept, "the list of kernels is wrong");
        fill(x, tested->lhs, 1);
        fill(w, tested->rhs, 2);
        fill(addends, tested->out, 3);
        for (size_t i = 0; i < COUNT(shapes); i++) {
            for (int layouts = 0; is_kept && layouts < LAYOUTS; layouts++) expect_same_product(shapes[i], layouts);
            if (!is_kept) expect_refusals(shapes[i]);
        }
    }
    expect_no_complex();
    return EXIT_SUCCESS;
}

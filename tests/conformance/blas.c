/* The calls in a BLAS's shape. Their kernels are tested elsewhere, so this is about where each argument goes. */
#include "contract.h"
#include "element.h"
#include "report.h"
#include <string.h>

enum { M = 5, N = 7, K = 9, PRODUCTS = 3, LDA = 10, LDB = 11, LDC = 8, ROOM = 128 /* elements for each matrix */ };
enum { SINGLE, STRIDED, POINTERS };
enum { CUBLAS_COMPUTE_16F = 64 };

typedef struct blas_case {
    int form, layout, trans_a, trans_b;
    cubemm_type input, output;
    int64_t m, lda;
    bool misaligned; /* its pointers are, and a compute type stands where their alignment goes */
    cubemm_triangle triangle;
} blas_case;

typedef struct number {
    double real, imag;
} number;

/* Real products take the real parts. */
static const number alpha = {2, 1}, beta = {-3, 2};

static number times(number x, number y) {
    return (number){x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real};
}

static bool is_complex(cubemm_type type) {
    return type == CUBEMM_C32 || type == CUBEMM_C64;
}

static cubemm_type part_type(cubemm_type type) {
    return type == CUBEMM_C32 ? CUBEMM_F32 : type == CUBEMM_C64 ? CUBEMM_F64 : type;
}

/* Room for a batch of matrices, filled with small integers. */
static operand make_matrices(cubemm_type type, uint64_t seed) {
    const int64_t no_batch[CUBEMMI_MAX_BATCH_RANK] = {0};
    operand all = operand_lay_out(type, no_batch, PRODUCTS, ROOM, (placement){.pitch = PITCH_DENSE}, 0);
    operand_allocate(&all, true);
    const cubemm_type part = part_type(type);
    for (size_t i = 0; i < (size_t)PRODUCTS * ROOM << is_complex(type); i++)
        store_element(part, all.image + i * cubemm_type_size(part), (double)(mix(seed, i) % 7) - 3);
    operand_upload(&all);
    return all;
}

static number value_at(const operand *all, int index, int operation) {
    const cubemm_type type = all->tensor.type, part = part_type(type);
    const char *const at = all->image + (size_t)index * cubemm_type_size(type);
    const double imag = is_complex(type) ? load_element(part, at + cubemm_type_size(part)) : 0;
    return (number){load_element(part, at), operation == 2 || operation >= 113 ? -imag : imag};
}

/* Strided batches share one b, and the pointers to a run backwards. */
static int a_start(const blas_case *test, int batch) {
    return ROOM * (test->form == POINTERS ? PRODUCTS - 1 - batch : batch) + test->misaligned;
}

static int b_start(const blas_case *test, int batch) {
    return test->form == STRIDED ? 0 : ROOM * batch;
}

static cubemm_status call_with_pointers(const blas_case *test, const operand *all, const cubemm_options *options) {
    void *arrays[3][PRODUCTS];
    for (int batch = 0; batch < PRODUCTS; batch++) {
        const int starts[3] = {a_start(test, batch), b_start(test, batch), ROOM * batch};
        for (int i = 0; i < 3; i++)
            arrays[i][batch] = all[i].memory + (size_t)starts[i] * cubemm_type_size(all[i].tensor.type);
    }
    void **const on_device = backend.allocate(sizeof arrays, false);
    if (!on_device || backend.copy(on_device, arrays, sizeof arrays)) report_fatal("cannot upload pointers");
    const int alignment = test->misaligned ? CUBLAS_COMPUTE_16F : test->trans_a ? 16 : 0;
    const void *const *const factors = (const void *const *)on_device;
    const cubemm_status status = backend.gemm_batched_ex(
        test->trans_a, test->trans_b, test->m, N, K, 2, factors, test->input, test->lda, factors + PRODUCTS,
        test->input, LDB, -3, on_device + 2 * PRODUCTS, test->output, LDC, PRODUCTS, alignment, options);
    if (backend.copy(arrays, on_device, sizeof arrays)) report_fatal("the device has failed");
    backend.release(on_device, sizeof arrays);
    return status;
}

static cubemm_status call_blas(const blas_case *test, const operand *all, cubemm_error *error) {
    const bool has_imag = is_complex(test->input) && !backend.is_host;
    const cubemm_options options = {.error = error,
                                    .triangle = test->triangle,
                                    .alpha_imag = has_imag ? alpha.imag : 0,
                                    .beta_imag = has_imag ? beta.imag : 0};
    void *const a = all[0].memory, *const b = all[1].memory, *const c = all[2].memory;
    if (test->form == POINTERS) return call_with_pointers(test, all, &options);
    if (test->form == STRIDED)
        return backend.gemm_strided_batched_ex(test->trans_a, test->trans_b, test->m, N, K, 2, a, test->input,
                                               test->lda, ROOM, b, test->input, LDB, 0, -3, c, test->output, LDC, ROOM,
                                               PRODUCTS, &options);
    if (!backend.is_host)
        return backend.gemm_ex(test->trans_a, test->trans_b, test->m, N, K, 2, a, test->input, test->lda, b,
                               test->input, LDB, -3, c, test->output, LDC, &options);
    if (test->input == CUBEMM_C32)
        return cubemm_cgemm(test->layout, test->trans_a, test->trans_b, test->m, N, K, (const float[]){2, 1}, a,
                            test->lda, b, LDB, (const float[]){-3, 2}, c, LDC, &options);
    if (test->input == CUBEMM_C64)
        return cubemm_zgemm(test->layout, test->trans_a, test->trans_b, test->m, N, K, &alpha, a, test->lda, b, LDB,
                            &beta, c, LDC, &options);
    if (test->input == CUBEMM_F32)
        return cubemm_sgemm(test->layout, test->trans_a, test->trans_b, test->m, N, K, 2, a, test->lda, b, LDB, -3, c,
                            LDC, &options);
    return cubemm_dgemm(test->layout, test->trans_a, test->trans_b, test->m, N, K, 2, a, test->lda, b, LDB, -3, c, LDC,
                        &options);
}

static int index_of(const blas_case *test, int operation, int leading, int row, int col) {
    const bool transposed = operation == 1 || operation == 2 || operation == 112 || operation == 113;
    return transposed == (test->layout == CUBEMM_ROW_MAJOR) ? row + col * leading : row * leading + col;
}

static number wanted_at(const blas_case *test, const operand *all, int batch, int row, int col, number old) {
    const double imag = is_complex(test->input);
    number sum = {0, 0};
    if (test->triangle && (test->triangle == CUBEMM_TRIANGLE_UPPER ? col < row : col > row)) return old;
    for (int j = 0; j < K; j++) {
        const int a = a_start(test, batch) + index_of(test, test->trans_a, (int)test->lda, row, j);
        const int b = b_start(test, batch) + index_of(test, test->trans_b, LDB, j, col);
        const number term = times(value_at(&all[0], a, test->trans_a), value_at(&all[1], b, test->trans_b));
        sum = (number){sum.real + term.real, sum.imag + term.imag};
    }
    sum = times(sum, (number){alpha.real, imag * alpha.imag});
    old = times(old, (number){beta.real, imag * beta.imag});
    return (number){sum.real + old.real, sum.imag + old.imag};
}

/* With a complaint, the call must be refused in those words and leave c alone. */
static void check_case(blas_case test, const char *complaint) {
    operand all[3] = {make_matrices(test.input, 1), make_matrices(test.input, 2), make_matrices(test.output, 3)};
    const int m = (int)test.m;
    number wanted[PRODUCTS * ROOM];
    cubemm_error error = {""};
    for (int i = 0; i < PRODUCTS * ROOM; i++) wanted[i] = value_at(&all[2], i, 0);
    for (int i = 0; !complaint && i < (test.form == SINGLE ? 1 : PRODUCTS) * m * N; i++) {
        const int batch = i / (m * N), row = i / N % m, col = i % N;
        number *const result = &wanted[ROOM * batch + index_of(&test, 0, LDC, row, col)];
        *result = wanted_at(&test, all, batch, row, col, *result);
    }
    const cubemm_status status = call_blas(&test, all, &error);
    expect(complaint ? status == CUBEMM_INVALID_ARGUMENT && strstr(error.message, complaint) : status == CUBEMM_OK,
           "form %d gave %s: %s", test.form, cubemm_status_name(status), error.message);
    operand_download(&all[2]);
    for (int i = 0; i < PRODUCTS * ROOM; i++) {
        const number got = value_at(&all[2], i, 0);
        if (!expect(got.real == wanted[i].real && got.imag == wanted[i].imag,
                    "form %d, layout %d, operations %d and %d, triangle %d: element %d is wrong", test.form,
                    test.layout, test.trans_a, test.trans_b, (int)test.triangle, i))
            break;
    }
    for (int i = 0; i < 3; i++) operand_release(&all[i]);
}

static void check_operations(blas_case test) {
    static const int operations[][2] = {{0, 0}, {1, 111}, {114, 2}, {112, 113}, {113, 114}}; /* cuBLAS's and CBLAS's */
    static const cubemm_triangle triangles[] = {CUBEMM_TRIANGLE_NONE, CUBEMM_TRIANGLE_UPPER, CUBEMM_TRIANGLE_LOWER};
    for (int i = 0; i < 3 * 5; i++) {
        test.trans_a = operations[i % 5][0];
        test.trans_b = operations[i % 5][1];
        test.triangle = triangles[i / 5];
        test.m = test.triangle ? N : M;
        check_case(test, NULL);
    }
}

void check_blas(void) {
    for (int way = 0; way < (backend.is_host ? 4 : POINTERS + 1); way++) {
        blas_case test = {SINGLE, CUBEMM_COL_MAJOR, 0, 0, CUBEMM_BF16, CUBEMM_F32, M, LDA, false, CUBEMM_TRIANGLE_NONE};
        if (backend.is_host) {
            test.layout = way / 2 ? CUBEMM_ROW_MAJOR : CUBEMM_COL_MAJOR;
            test.input = test.output = way % 2 ? CUBEMM_F64 : CUBEMM_F32;
        } else {
            test.form = way;
        }
        blas_case pairs = test;
        pairs.input = pairs.output = way % 2 ? CUBEMM_C64 : CUBEMM_C32;
        check_operations(test);
        check_operations(pairs);
        test.trans_a = test.trans_b = CUBEMM_TRANSPOSE;
        test.misaligned = test.form == POINTERS;
        test.lda = 16; /* so that only the pointers keep a's rows from being whole vectors */
        if (test.misaligned) check_case(test, NULL);
        test.lda = M - 1;
        check_case(test, "lda is 4, but must be at least");
        test.lda = LDA;
        test.trans_b = 'T';
        check_case(test, "trans_b has the invalid value 84");
        test.m = -1;
        check_case(test, "m is -1");
        test.layout = 0; /* CUBLASLT_ORDER_COL */
        if (backend.is_host) check_case(test, "the layout has the invalid value 0; use CUBEMM_ROW_MAJOR or");
        test.layout = 1; /* CUBLASLT_ORDER_ROW */
        if (backend.is_host) check_case(test, "the layout has the invalid value 1");
    }
}

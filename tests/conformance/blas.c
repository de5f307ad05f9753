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
} blas_case;

/* Room for a batch of matrices, filled with small integers. */
static operand make_matrices(cubemm_type type, uint64_t seed) {
    const int64_t no_batch[CUBEMMI_MAX_BATCH_RANK] = {0};
    operand all = operand_lay_out(type, no_batch, PRODUCTS, ROOM, (placement){.pitch = PITCH_DENSE}, 0);
    operand_allocate(&all, true);
    for (size_t i = 0; i < (size_t)PRODUCTS * ROOM; i++)
        store_element(type, all.image + i * cubemm_type_size(type), (double)(mix(seed, i) % 7) - 3);
    operand_upload(&all);
    return all;
}

static double value_at(const operand *all, int index) {
    return load_element(all->tensor.type, all->image + (size_t)index * cubemm_type_size(all->tensor.type));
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
    const cubemm_options options = {.error = error};
    void *const a = all[0].memory, *const b = all[1].memory, *const c = all[2].memory;
    if (test->form == POINTERS) return call_with_pointers(test, all, &options);
    if (test->form == STRIDED)
        return backend.gemm_strided_batched_ex(test->trans_a, test->trans_b, test->m, N, K, 2, a, test->input,
                                               test->lda, ROOM, b, test->input, LDB, 0, -3, c, test->output, LDC, ROOM,
                                               PRODUCTS, &options);
    if (!backend.is_host)
        return backend.gemm_ex(test->trans_a, test->trans_b, test->m, N, K, 2, a, test->input, test->lda, b,
                               test->input, LDB, -3, c, test->output, LDC, &options);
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

/* With a complaint, the call must be refused in those words and leave c alone. */
static void check_case(blas_case test, const char *complaint) {
    operand all[3] = {make_matrices(test.input, 1), make_matrices(test.input, 2), make_matrices(test.output, 3)};
    double wanted[PRODUCTS * ROOM];
    cubemm_error error = {""};
    for (int i = 0; i < PRODUCTS * ROOM; i++) wanted[i] = value_at(&all[2], i);
    for (int i = 0; !complaint && i < (test.form == SINGLE ? 1 : PRODUCTS) * M * N; i++) {
        const int batch = i / (M * N), row = i / N % M, col = i % N;
        double *const sum = &wanted[ROOM * batch + index_of(&test, 0, LDC, row, col)];
        *sum *= -3;
        for (int j = 0; j < K; j++)
            *sum += 2 *
                    value_at(&all[0], a_start(&test, batch) + index_of(&test, test.trans_a, (int)test.lda, row, j)) *
                    value_at(&all[1], b_start(&test, batch) + index_of(&test, test.trans_b, LDB, j, col));
    }
    const cubemm_status status = call_blas(&test, all, &error);
    expect(complaint ? status == CUBEMM_INVALID_ARGUMENT && strstr(error.message, complaint) : status == CUBEMM_OK,
           "form %d gave %s: %s", test.form, cubemm_status_name(status), error.message);
    operand_download(&all[2]);
    for (int i = 0; i < PRODUCTS * ROOM; i++)
        if (!expect(value_at(&all[2], i) == wanted[i], "form %d, layout %d, operations %d and %d: element %d is wrong",
                    test.form, test.layout, test.trans_a, test.trans_b, i))
            break;
    for (int i = 0; i < 3; i++) operand_release(&all[i]);
}

void check_blas(void) {
    static const int operations[][2] = {{0, 0}, {1, 111}, {114, 2}, {112, 113}}; /* cuBLAS's values and CBLAS's */
    for (int way = 0; way < (backend.is_host ? 4 : POINTERS + 1); way++) {
        blas_case test = {SINGLE, CUBEMM_COL_MAJOR, 0, 0, CUBEMM_BF16, CUBEMM_F32, M, LDA, false};
        if (backend.is_host) {
            test.layout = way / 2 ? CUBEMM_ROW_MAJOR : CUBEMM_COL_MAJOR;
            test.input = test.output = way % 2 ? CUBEMM_F64 : CUBEMM_F32;
        } else {
            test.form = way;
        }
        for (int i = 0; i < 4; i++) {
            test.trans_a = operations[i][0];
            test.trans_b = operations[i][1];
            check_case(test, NULL);
        }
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

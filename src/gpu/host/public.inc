/* The functions of api/cuda.h and api/cuda_blas.h, or of their twins for HIP, over cubemmi_gpu_table(). */

CUBEMM_API int CUBEMMI_PUBLIC(kernel_count)(void) {
    return cubemmi_gpu_table().count;
}

CUBEMM_API const cubemm_kernel *CUBEMMI_PUBLIC(kernel)(int index) {
    const cubemmi_table table = cubemmi_gpu_table();
    return index >= 0 && index < table.count ? &table.entries[index].kernel : NULL;
}

CUBEMM_API cubemm_status CUBEMMI_PUBLIC(plan_gemm)(cubemm_plan *plan, double alpha, cubemm_tensor lhs,
                                                   cubemm_tensor rhs, double beta, cubemm_tensor out,
                                                   const cubemm_options *options) {
    return cubemmi_gpu_plan(cubemmi_gpu_table(), plan, alpha, lhs, rhs, beta, out, options);
}

CUBEMM_API cubemm_status CUBEMMI_PUBLIC(run)(const cubemm_plan *plan, const void *lhs, const void *rhs, void *out,
                                             const cubemm_options *options) {
    return cubemmi_gpu_run(cubemmi_gpu_table(), plan, lhs, rhs, out, options);
}

CUBEMM_API cubemm_status CUBEMMI_PUBLIC(tune)(cubemm_plan *plan, const void *lhs, const void *rhs, double seconds,
                                              const cubemm_options *options) {
    return cubemmi_gpu_tune(cubemmi_gpu_table(), plan, lhs, rhs, seconds, options);
}

CUBEMM_API cubemm_status CUBEMMI_PUBLIC(gemm)(double alpha, cubemm_tensor lhs, cubemm_tensor rhs, double beta,
                                              cubemm_tensor out, const cubemm_options *options) {
    return cubemmi_gpu_gemm(cubemmi_gpu_table(), alpha, lhs, rhs, beta, out, options);
}

CUBEMM_API cubemm_status CUBEMMI_PUBLIC(matmul)(cubemm_tensor lhs, cubemm_tensor rhs, cubemm_tensor out,
                                                const cubemm_options *options) {
    return CUBEMMI_PUBLIC(gemm)(1, lhs, rhs, 0, out, options);
}

CUBEMM_API cubemm_status CUBEMMI_PUBLIC(gemm_ex)(int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                                                 double alpha, const void *a, cubemm_type a_type, int64_t lda,
                                                 const void *b, cubemm_type b_type, int64_t ldb, double beta, void *c,
                                                 cubemm_type c_type, int64_t ldc, const cubemm_options *options) {
    return CUBEMMI_PUBLIC(gemm_strided_batched_ex)(trans_a, trans_b, m, n, k, alpha, a, a_type, lda, 0, b, b_type, ldb,
                                                   0, beta, c, c_type, ldc, 0, 1, options);
}

CUBEMM_API cubemm_status CUBEMMI_PUBLIC(gemm_strided_batched_ex)(
    int trans_a, int trans_b, int64_t m, int64_t n, int64_t k, double alpha, const void *a, cubemm_type a_type,
    int64_t lda, int64_t stride_a, const void *b, cubemm_type b_type, int64_t ldb, int64_t stride_b, double beta,
    void *c, cubemm_type c_type, int64_t ldc, int64_t stride_c, int64_t count, const cubemm_options *options) {
    const cubemmi_blas_matrix lhs = {trans_a, a, a_type, lda, stride_a}, rhs = {trans_b, b, b_type, ldb, stride_b};
    const cubemmi_blas_matrix out = {CUBEMM_NO_TRANSPOSE, c, c_type, ldc, stride_c};
    const cubemmi_blas_call call = {CUBEMM_COL_MAJOR, m, n, k, alpha, beta, lhs, rhs, out, count, 0};
    return cubemmi_call_as_blas(CUBEMMI_PUBLIC(gemm), &call, options);
}

CUBEMM_API cubemm_status CUBEMMI_PUBLIC(gemm_batched_ex)(int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                                                         double alpha, const void *const *a, cubemm_type a_type,
                                                         int64_t lda, const void *const *b, cubemm_type b_type,
                                                         int64_t ldb, double beta, void *const *c, cubemm_type c_type,
                                                         int64_t ldc, int64_t count, int alignment,
                                                         const cubemm_options *options) {
    const cubemmi_blas_matrix lhs = {trans_a, a, a_type, lda, 1}, rhs = {trans_b, b, b_type, ldb, 1};
    const cubemmi_blas_matrix out = {CUBEMM_NO_TRANSPOSE, c, c_type, ldc, 1};
    const cubemmi_blas_call call = {
        CUBEMM_COL_MAJOR, m, n, k, alpha, beta, lhs, rhs, out, count, cubemmi_promised_alignment(alignment)};
    return cubemmi_call_as_blas(CUBEMMI_PUBLIC(gemm), &call, options);
}

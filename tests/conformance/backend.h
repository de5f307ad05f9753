/* All that the suite knows of a back end. Each program links one adapter, which defines `backend`. */
#ifndef CONFORMANCE_BACKEND_H
#define CONFORMANCE_BACKEND_H
#include "cubemm.h"

/* A check that does not fit the table of cases. It reports through the functions of report.h. */
typedef struct scenario {
    const char *name; /* NULL ends a list */
    void (*run)(void);
} scenario;

typedef struct backend_interface {
    bool is_host; /* its memory is the host's, lies between guard pages, and needs no copies */

    /* Returns how many cores or multiprocessors there are, or 0 if there is no device. */
    int (*open)(void);
    /* Memory that starts on a 256-byte boundary, or with `at_end` may instead end at a guard page. NULL if it fails. */
    void *(*allocate)(size_t bytes, bool at_end);
    void (*release)(void *memory, size_t bytes);
    /* Only the host's. Where memory would have started without `at_end`; it may be moved there, and released so. */
    void *(*start_of)(void *memory);
    /* Copies either way once all earlier work is done. Returns NULL, or the fault that has broken the device. */
    const char *(*copy)(void *to, const void *from, size_t bytes);

    int (*kernel_count)(void);
    const cubemm_kernel *(*kernel)(int index);
    cubemm_status (*matmul)(cubemm_tensor lhs, cubemm_tensor rhs, cubemm_tensor out, const cubemm_options *options);
    cubemm_status (*gemm)(double alpha, cubemm_tensor lhs, cubemm_tensor rhs, double beta, cubemm_tensor out,
                          const cubemm_options *options);
    cubemm_status (*plan)(cubemm_plan *plan, double alpha, cubemm_tensor lhs, cubemm_tensor rhs, double beta,
                          cubemm_tensor out, const cubemm_options *options);
    cubemm_status (*run)(const cubemm_plan *plan, const void *lhs, const void *rhs, void *out,
                         const cubemm_options *options);

    /* Only a GPU's. */
    cubemm_status (*tune)(cubemm_plan *plan, const void *lhs, const void *rhs, double seconds,
                          const cubemm_options *options);

    /* A GPU's calls in cuBLAS's shape. */
    cubemm_status (*gemm_ex)(int, int, int64_t, int64_t, int64_t, double, const void *, cubemm_type, int64_t,
                             const void *, cubemm_type, int64_t, double, void *, cubemm_type, int64_t,
                             const cubemm_options *);
    cubemm_status (*gemm_strided_batched_ex)(int, int, int64_t, int64_t, int64_t, double, const void *, cubemm_type,
                                             int64_t, int64_t, const void *, cubemm_type, int64_t, int64_t, double,
                                             void *, cubemm_type, int64_t, int64_t, int64_t, const cubemm_options *);
    cubemm_status (*gemm_batched_ex)(int, int, int64_t, int64_t, int64_t, double, const void *const *, cubemm_type,
                                     int64_t, const void *const *, cubemm_type, int64_t, double, void *const *,
                                     cubemm_type, int64_t, int64_t, int, const cubemm_options *);
} backend_interface;

/* The part of its initialiser that every GPU's adapter has, given tests/vendor.h. */
#define GPU_CALLS                                                                                                  \
    .kernel_count = GPU_LIBRARY(kernel_count), .kernel = GPU_LIBRARY(kernel), .matmul = GPU_LIBRARY(matmul),       \
    .gemm = GPU_LIBRARY(gemm), .plan = GPU_LIBRARY(plan_gemm), .run = GPU_LIBRARY(run), .tune = GPU_LIBRARY(tune), \
    .gemm_ex = GPU_LIBRARY(gemm_ex), .gemm_strided_batched_ex = GPU_LIBRARY(gemm_strided_batched_ex),              \
    .gemm_batched_ex = GPU_LIBRARY(gemm_batched_ex)

extern const backend_interface backend;
extern const scenario backend_scenarios[]; /* what only this back end promises */
#endif

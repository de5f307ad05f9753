#pragma once

#include "api/epilogue.h"
#include "api/schedule.h"

/* These types are here only so that a plan has a size. Like every name that starts cubemmi_, they may change. */
enum { CUBEMMI_MAX_BATCH_RANK = CUBEMM_MAX_RANK - 2 };

/* How an operand's scales lie in memory. A block is never larger than its matrix, and spans any axis of stride 0. */
typedef struct cubemmi_scale_layout {
    cubemm_type type, zero_point_type; /* 0 for none */
    int64_t zero_point_line;           /* the zero points that are padded to a byte; 0 if that adds nothing */
    int64_t block_rows, block_cols;
    int64_t row_stride, col_stride;
    int64_t batch_strides[CUBEMMI_MAX_BATCH_RANK];
    int64_t first_byte, end_byte;
} cubemmi_scale_layout;

/* How one operand of a problem lies in memory. Strides count elements, and a broadcast axis has stride 0. A matrix
 * axis of extent 1 has stride 1 if that makes an otherwise strided lhs, rhs or out contiguous, and else 0. */
typedef struct cubemmi_operand {
    cubemm_type type;
    int alignment; /* of the data, in bytes, up to 16 */
    int64_t row_stride, col_stride;
    int64_t batch_strides[CUBEMMI_MAX_BATCH_RANK];
    int64_t first_byte, end_byte; /* the span of the elements, relative to the data */
    cubemmi_scale_layout scales;
    bool indirect;      /* the data is pointers, which batch strides count; the alignment and span are of one matrix */
    int pointee_offset; /* bytes from each pointer to its matrix, for the imaginary parts of complex numbers */
} cubemmi_operand;

/* A call, checked and in the one form that kernels see. Batch axes are merged with each other, and into m or n, where
 * the strides allow. A call with a column-major or one-column output becomes its transpose. */
typedef struct cubemmi_problem {
    int64_t m, n, k; /* k is 0 whenever alpha is, and alpha whenever k is */
    int64_t batches; /* 0 if the output is empty */
    int batch_rank;
    int64_t batch_shape[CUBEMMI_MAX_BATCH_RANK]; /* the fastest axis first; 1 beyond batch_rank */
    cubemmi_operand lhs, rhs, out, bias;
    double alpha, beta; /* exact in the accumulator's type */
    cubemm_precision precision;
    bool batch_invariant;
    bool transposed; /* lhs here is the caller's rhs */
    cubemm_activation activation;
    cubemm_aux_role aux_role;
    double activation_parameter;
    cubemmi_operand aux;
    bool grouped, gathers, scatters; /* a grouped problem has the groups as its one batch axis, and is not transposed */
    bool stacked;                    /* a CPU copies the rows of all the batches together, where they share one rhs */
    uint64_t bias_view, aux_view;    /* fingerprints of their shapes and strides, as the caller gave them */
    int64_t source_rows;             /* of an lhs that is gathered from */
    double alpha_imag, beta_imag;
    cubemm_triangle triangle;
    bool conjugates_lhs, conjugates_rhs; /* only complex ones */
    bool in_pairs;                       /* it is a complex problem, as a CPU's real kernel sees it */
} cubemmi_problem;

/* What a cubemm_packed holds. */
typedef struct cubemmi_packing {
    cubemm_type lhs, rhs; /* 0 for none */
    int64_t k, n;
    cubemm_type scale_type, zero_point_type;
    int64_t block_rows, block_cols;
    bool has_panels; /* for one kernel's tiles */
    int code_lanes;  /* the lines in each panel of codes; with neither kind, it is a dense copy */
    bool by_rows;    /* as a copy is if the original was */
} cubemmi_packing;

/* Room for the CPU's configs of its levels. */
typedef union cubemmi_kept_config {
    uint64_t alignment;
    unsigned char bytes[1152];
} cubemmi_kept_config;

typedef enum cubemm_backend { CUBEMM_BACKEND_CPU = 1, CUBEMM_BACKEND_CUDA = 2, CUBEMM_BACKEND_HIP = 3 } cubemm_backend;

/* Every decision about a call, ready to be run many times, from many threads. A plan holds no data pointers and owns
 * nothing, so it can be copied and needs no freeing. Read it, but do not change it. */
typedef struct cubemm_plan {
    cubemm_backend backend;
    const cubemm_kernel *kernel; /* NULL if there is nothing to multiply */
    bool forced;                 /* the caller chose the kernel */
    size_t workspace_size;       /* bytes that it will use */
    const char *advice;          /* what would make the call faster, or NULL */

    /* For the CPU. */
    int threads;
    int64_t phases; /* steps, between which its threads wait for each other */

    /* For a GPU. */
    int device;
    cubemm_schedule schedule;
    char tuning[128];    /* a tuned choice, to save for options.tuning; empty for any other */
    double estimate;     /* the microseconds that the cost model expects of this choice */
    int multiprocessors; /* these two are the options', and hold for every run */
    bool no_dependent_launch;

    /* Private. */
    cubemmi_problem problem;
    cubemmi_packing packed; /* the packed rhs that it needs */
    cubemmi_kept_config config;
} cubemm_plan;

/* Puts the plan into words. Like snprintf, it writes at most `size` bytes and returns the whole text's length. */
CUBEMM_API int cubemm_plan_describe(const cubemm_plan *plan, char *text, size_t size);

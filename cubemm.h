/* cubemm.h: batched matrix multiplication for C99, on the CPU. cubemm_cuda.h adds NVIDIA GPUs.
 *
 * In one C or C++ file:        #define CUBEMM_IMPLEMENTATION
 *                              #include "cubemm.h"
 * Everywhere else, include it plainly. Build with `cc -O2 app.c -lm`: kernels are chosen for the CPU at run time.
 *
 *     cubemm_tensor x = cubemm_row_major(inputs, CUBEMM_F32, m, k);
 *     cubemm_tensor w = cubemm_transposed(cubemm_row_major(weights, CUBEMM_F32, n, k));
 *     cubemm_tensor y = cubemm_row_major(outputs, CUBEMM_F32, m, n);
 *     if (cubemm_matmul(x, w, y, NULL) != CUBEMM_OK) ...
 *
 *     inputs             output             sums in
 *     f32; f64           the same           the same
 *     f16; bf16          f16, bf16 or f32   f32
 *     i8, u8, or mixed   i32                i32, wrapping
 *
 * Any shape and strides work, and batch axes broadcast as in NumPy. cubemm_gemm adds alpha, beta and a bias, under
 * BLAS's rules. Results have the same bits for any thread count. Bad input returns a status, writes a message to
 * options.error and leaves the output untouched. Calls are safe from many threads.
 *
 * Define before including:
 *     CUBEMM_STATIC                    keep every function private to this file
 *     CUBEMM_NO_THREADS                never start a thread
 *     CUBEMM_MALLOC(size, context)     with CUBEMM_FREE(pointer, context), replaces malloc and free;
 *                                      context is options.allocator_context
 *
 * The layered design is that of CubeK's matmul. This file is generated from src/ by src/generate.
 */
#ifndef CUBEMM_H
#define CUBEMM_H

/* ======== src/api/linkage.h ======== */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CUBEMM_VERSION_MAJOR 0
#define CUBEMM_VERSION_MINOR 1
#define CUBEMM_VERSION_PATCH 0
#define CUBEMM_VERSION (CUBEMM_VERSION_MAJOR * 10000 + CUBEMM_VERSION_MINOR * 100 + CUBEMM_VERSION_PATCH)

#if defined(__GNUC__)
#define CUBEMMI_MAYBE_UNUSED __attribute__((unused))
#define CUBEMMI_FORCE_INLINE static inline __attribute__((always_inline, unused))
#else
#define CUBEMMI_MAYBE_UNUSED
#define CUBEMMI_FORCE_INLINE static inline
#endif

#if defined(CUBEMM_STATIC)
#define CUBEMM_API static CUBEMMI_MAYBE_UNUSED
#else
#define CUBEMM_API extern
#endif

/* clang-format off */
#if defined(__cplusplus)
#define CUBEMMI_BEGIN_C extern "C" {
#define CUBEMMI_END_C }
#define CUBEMM_ZERO {}
#else
#define CUBEMMI_BEGIN_C
#define CUBEMMI_END_C
#define CUBEMM_ZERO {0} /* initialises any of our structs to its defaults, without a warning in C or C++ */
#endif
/* clang-format on */
CUBEMMI_BEGIN_C

/* ======== src/api/tensor.h ======== */

typedef enum cubemm_type {
    CUBEMM_NO_TYPE = 0, /* an invalid operand, or an absent bias */
    CUBEMM_F32 = 1,
    CUBEMM_F64 = 2,
    CUBEMM_F16 = 3,
    CUBEMM_BF16 = 4,
    CUBEMM_I8 = 5,
    CUBEMM_U8 = 6,
    CUBEMM_I32 = 7
} cubemm_type;

#define CUBEMM_MAX_RANK 6

/* A view of memory that the caller owns. */
typedef struct cubemm_tensor {
    void *data; /* the element whose indices are all 0, aligned to its own size */
    cubemm_type type;
    int rank; /* 2..CUBEMM_MAX_RANK: batch axes, then rows, then columns */
    int64_t shape[CUBEMM_MAX_RANK];
    int64_t strides[CUBEMM_MAX_RANK]; /* in elements; they may be negative, and an input's may be 0 */
} cubemm_tensor;

/* Any view. NULL strides mean dense row-major. A bad rank or shape is reported by the call that gets the tensor.
 * These helpers are always inlined so that gcc does not take an uninitialised output for something they read. */
CUBEMMI_FORCE_INLINE cubemm_tensor cubemm_strided(const void *data, cubemm_type type, int rank, const int64_t *shape,
                                                  const int64_t *strides) {
    cubemm_tensor tensor = CUBEMM_ZERO;
    uint64_t dense = 1;
    tensor.data = (void *)(uintptr_t)data;
    tensor.type = type;
    tensor.rank = shape ? rank : 0;
    if (tensor.rank < 2 || tensor.rank > CUBEMM_MAX_RANK) return tensor;
    for (int axis = rank - 1; axis >= 0; axis--) {
        tensor.shape[axis] = shape[axis];
        tensor.strides[axis] = strides ? strides[axis] : (int64_t)dense;
        dense *= (uint64_t)shape[axis];
    }
    return tensor;
}

/* A dense matrix whose rows follow one another. */
CUBEMMI_FORCE_INLINE cubemm_tensor cubemm_row_major(const void *data, cubemm_type type, int64_t rows, int64_t cols) {
    const int64_t shape[2] = {rows, cols};
    return cubemm_strided(data, type, 2, shape, NULL);
}

/* The same memory with the last two axes swapped. */
CUBEMMI_FORCE_INLINE cubemm_tensor cubemm_transposed(cubemm_tensor t) {
    cubemm_tensor result = t;
    if (t.rank < 2 || t.rank > CUBEMM_MAX_RANK) return result;
    for (int i = 1; i <= 2; i++) {
        result.shape[t.rank - i] = t.shape[t.rank - 3 + i];
        result.strides[t.rank - i] = t.strides[t.rank - 3 + i];
    }
    return result;
}

/* Bytes per element, and a name such as "bf16". An invalid type gives 0 and "invalid". */
CUBEMM_API size_t cubemm_type_size(cubemm_type type);
CUBEMM_API const char *cubemm_type_name(cubemm_type type);

/* The bits of 16-bit floats. Narrowing rounds to nearest, ties to even; NaN stays NaN. */
CUBEMM_API uint16_t cubemm_f16_from_f32(float value);
CUBEMM_API uint16_t cubemm_bf16_from_f32(float value);
CUBEMM_API float cubemm_f32_from_f16(uint16_t bits);
CUBEMM_API float cubemm_f32_from_bf16(uint16_t bits);

/* ======== src/api/kernel.h ======== */

/* Words: a unit is a GPU thread, a plane a warp, and a cube a thread block. A team is the units of a cube that share
 * one block of the output. On the CPU, a thread is all of these. */

/* How far f32 inputs may be narrowed for speed. */
typedef enum cubemm_precision {
    CUBEMM_PRECISION_FULL = 0,
    CUBEMM_PRECISION_TF32 = 1 /* to 10 fraction bits, on tensor cores; sums stay f32 */
} cubemm_precision;

/* The tile level: what multiplies two small matrices. */
typedef enum cubemm_flavor {
    CUBEMM_FLAVOR_REGISTER = 1,  /* one unit, with ordinary multiply-adds */
    CUBEMM_FLAVOR_PLANE_VEC = 2, /* dot products, with K spread over a plane's or a SIMD register's lanes */
    CUBEMM_FLAVOR_MMA = 3,       /* one plane, on tensor cores */
    CUBEMM_FLAVOR_WGMMA = 4      /* a warpgroup of four planes, on Hopper's asynchronous tensor cores */
} cubemm_flavor;

/* The global level: how operands reach the tiles during the loop over K. */
typedef enum cubemm_algorithm {
    CUBEMM_ALGORITHM_DIRECT = 1,     /* straight from memory, with no stage */
    CUBEMM_ALGORITHM_PACKED = 2,     /* through cache-sized packed panels */
    CUBEMM_ALGORITHM_MULTISTAGE = 3, /* through a ring of stages, which the computing planes fill themselves */
    CUBEMM_ALGORITHM_SPECIALIZED = 4 /* through a ring of stages, which a load-only plane fills by TMA */
} cubemm_algorithm;

typedef enum cubemm_instruction_set {
    CUBEMM_ISA_PORTABLE = 0, /* plain C, and every GPU kernel */
    CUBEMM_ISA_AVX2 = 1      /* with FMA and F16C */
} cubemm_instruction_set;

typedef struct cubemm_size {
    int m, n, k;
} cubemm_size;

/* The three multiply to the block that a team holds at once. */
typedef struct cubemm_tiling {
    cubemm_size tile;      /* elements in a tile */
    cubemm_size partition; /* tiles in a partition, which one unit, plane or warpgroup computes */
    cubemm_size stage;     /* partitions in a stage; k is 1 */
} cubemm_tiling;

/* Everything about a kernel that is fixed when it is compiled. */
typedef struct cubemm_blueprint {
    cubemm_type lhs, rhs;
    cubemm_precision precision; /* what the caller must allow */
    cubemm_flavor flavor;
    cubemm_algorithm algorithm;
    cubemm_tiling tiling;
    int plane_size; /* 1 on the CPU */
    int stages;     /* depth of the ring; 1 without one */
    int teams;      /* output blocks that a cube works on at once */
    bool swapped;   /* computes the transposed product, so that a short M falls on the tile's narrow side */
    cubemm_instruction_set instruction_set;
} cubemm_blueprint;

typedef struct cubemm_kernel {
    const char *name; /* types, flavor, algorithm and sizes */
    cubemm_blueprint blueprint;
} cubemm_kernel;

/* The batch level's choices, which are made per call. Only GPU kernels read one. */
typedef struct cubemm_schedule {
    int cluster_m, cluster_n;    /* neighbouring blocks whose cubes share their loads: 1x1, 2x1 or 1x2 */
    int cluster_splits;          /* parts of K that a cluster of cubes sums in shared memory, 1..8 */
    int workspace_splits;        /* parts of K that a second kernel sums from the workspace */
    int band;                    /* rows of blocks that are finished together, to keep their operands in cache */
    bool repack_lhs, repack_rhs; /* first copy that operand to the workspace, aligned for the kernel */
} cubemm_schedule;

/* ======== src/api/options.h ======== */

typedef enum cubemm_status {
    CUBEMM_OK = 0,
    CUBEMM_INVALID_ARGUMENT = 1, /* the operands or options make no sense */
    CUBEMM_INVALID_CONFIG = 2,   /* the forced kernel or schedule cannot do this problem on any device */
    CUBEMM_UNAVAILABLE = 3,      /* there is no device, or this device or build lacks something */
    CUBEMM_OUT_OF_MEMORY = 4,
    CUBEMM_BACKEND_ERROR = 5 /* the vendor's runtime failed */
} cubemm_status;

/* A name such as "invalid argument". */
CUBEMM_API const char *cubemm_status_name(cubemm_status status);

typedef struct cubemm_error {
    char message[256]; /* the rule that was broken, and the numbers that broke it; empty after a success */
} cubemm_error;

/* NULL and all zeros both mean the defaults. */
typedef struct cubemm_options {
    int threads;  /* CPU: the most threads to use; 0 is as many as this process has CPUs */
    void *stream; /* GPU: the stream to work on */
    /* Scratch memory for one call at a time; it needs no zeroing. A GPU call is faster with it on some shapes, and a
     * CPU call allocates what it lacks. To learn how much a call can use, plan it with a size of SIZE_MAX. */
    void *workspace;
    size_t workspace_size;
    const cubemm_kernel *kernel; /* forces one of the back end's kernels */
    cubemm_tensor bias;          /* broadcast to the output's shape; it has any type that the output may have */
    cubemm_precision precision;
    bool batch_invariant;            /* sum K in an order that does not depend on M or the batch size */
    cubemm_error *error;             /* receives the message, unless NULL */
    void *allocator_context;         /* passed to CUBEMM_MALLOC and CUBEMM_FREE */
    const cubemm_schedule *schedule; /* GPU: forces the schedule of the forced kernel; a count of 0 means 1, and a
                                        band of 0 is chosen for you */
} cubemm_options;

/* ======== src/api/plan.h ======== */

#define CUBEMM_MAX_BATCH_RANK (CUBEMM_MAX_RANK - 2)

/* How one operand of a problem lies in memory. Strides count elements, and a broadcast axis has stride 0. A matrix
 * axis of extent 1 has stride 1 if that makes an otherwise strided lhs, rhs or out contiguous, and else 0. */
typedef struct cubemm_operand {
    cubemm_type type;
    int alignment; /* of the data, in bytes, up to 16 */
    int64_t row_stride, col_stride;
    int64_t batch_strides[CUBEMM_MAX_BATCH_RANK];
    int64_t first_byte, end_byte; /* the span of the elements, relative to the data */
} cubemm_operand;

/* A call, checked and in the one form that kernels see. Batch axes are merged with each other, and into m or n, where
 * the strides allow. A call with a column-major or one-column output becomes its transpose. */
typedef struct cubemm_problem {
    int64_t m, n, k; /* k is 0 whenever alpha is, and alpha whenever k is */
    int64_t batches; /* 0 if the output is empty */
    int batch_rank;
    int64_t batch_shape[CUBEMM_MAX_BATCH_RANK]; /* the fastest axis first; 1 beyond batch_rank */
    cubemm_operand lhs, rhs, out, bias;
    double alpha, beta; /* exact in the accumulator's type */
    cubemm_precision precision;
    bool batch_invariant;
    bool transposed; /* lhs here is the caller's rhs */
} cubemm_problem;

typedef enum cubemm_backend { CUBEMM_BACKEND_CPU = 1, CUBEMM_BACKEND_CUDA = 2 } cubemm_backend;

/* Every decision about a call, ready to be run many times, from many threads. A plan holds no data pointers and owns
 * nothing, so it can be copied and needs no freeing. Read it, but do not change it. */
typedef struct cubemm_plan {
    cubemm_backend backend;
    cubemm_problem problem;
    const cubemm_kernel *kernel; /* NULL if there is nothing to multiply */
    bool forced;                 /* the caller chose the kernel */
    size_t workspace_size;       /* bytes that it will use */
    int threads;                 /* CPU */
    int device;                  /* GPU */
    cubemm_schedule schedule;    /* GPU */
    const char *advice;          /* what would make the call faster, or NULL */
} cubemm_plan;

/* Puts the plan into words. Like snprintf, it writes at most `size` bytes and returns the whole text's length. */
CUBEMM_API int cubemm_plan_describe(const cubemm_plan *plan, char *text, size_t size);

/* ======== src/api/matmul.h ======== */

/* out = lhs * rhs, for lhs [..., m, k], rhs [..., k, n] and out [..., m, n]. out must not overlap an input. */
CUBEMM_API cubemm_status cubemm_matmul(cubemm_tensor lhs, cubemm_tensor rhs, cubemm_tensor out,
                                       const cubemm_options *options);

/* out = alpha * lhs * rhs + beta * out + options->bias. With beta = 0, out is not read; with alpha = 0 or k = 0, lhs
 * and rhs are not. alpha and beta are rounded to the accumulator's type, and must be integers for an i32 output. */
CUBEMM_API cubemm_status cubemm_gemm(double alpha, cubemm_tensor lhs, cubemm_tensor rhs, double beta, cubemm_tensor out,
                                     const cubemm_options *options);

/* Plans that call. Only the alignment of the tensors' data matters here, and NULL counts as fully aligned. */
CUBEMM_API cubemm_status cubemm_plan_gemm(cubemm_plan *plan, double alpha, cubemm_tensor lhs, cubemm_tensor rhs,
                                          double beta, cubemm_tensor out, const cubemm_options *options);

/* Runs a plan on this data. Of the options it reads bias.data, the workspace, the allocator's context and error. */
CUBEMM_API cubemm_status cubemm_run(const cubemm_plan *plan, const void *lhs, const void *rhs, void *out,
                                    const cubemm_options *options);

/* The kernels in this build, for options.kernel. An index out of range gives NULL. */
CUBEMM_API int cubemm_cpu_kernel_count(void);
CUBEMM_API const cubemm_kernel *cubemm_cpu_kernel(int index);
CUBEMMI_END_C
#endif

/* What every back end builds on. All of it is static, so each implementation file has its own copy. */
#if (defined(CUBEMM_IMPLEMENTATION) || defined(CUBEMMI_INTERNALS)) && !defined(CUBEMMI_CONFIG_INCLUDED)
#define CUBEMMI_CONFIG_INCLUDED

/* ======== src/config/base.h ======== */

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* A pure function of its arguments. GPU compilers also run it in kernels, and at build time to check their rows. */
#if defined(__CUDACC__)
#define CUBEMMI_PURE static constexpr __host__ __device__ __forceinline__ CUBEMMI_MAYBE_UNUSED
#else
#define CUBEMMI_PURE static inline CUBEMMI_MAYBE_UNUSED
#endif
#define CUBEMMI_HOST static inline CUBEMMI_MAYBE_UNUSED

#if defined(__GNUC__) && !defined(_WIN32)
#define CUBEMMI_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#else
#define CUBEMMI_PRINTF(format_index)
#endif

/* Returns from the calling function unless the status is CUBEMM_OK. */
#define CUBEMMI_TRY(expression)                               \
    do {                                                      \
        const cubemm_status cubemmi_tried = (expression);     \
        if (cubemmi_tried != CUBEMM_OK) return cubemmi_tried; \
    } while (0)

CUBEMMI_PURE int64_t cubemmi_min64(int64_t a, int64_t b) {
    return a < b ? a : b;
}
CUBEMMI_PURE int64_t cubemmi_max64(int64_t a, int64_t b) {
    return a > b ? a : b;
}
CUBEMMI_PURE int64_t cubemmi_abs64(int64_t a) {
    return a < 0 ? -a : a;
}
CUBEMMI_PURE int cubemmi_min(int a, int b) {
    return a < b ? a : b;
}
CUBEMMI_PURE int cubemmi_max(int a, int b) {
    return a > b ? a : b;
}
CUBEMMI_PURE int64_t cubemmi_ceil_div(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}
CUBEMMI_PURE int64_t cubemmi_round_up(int64_t a, int64_t b) {
    return cubemmi_ceil_div(a, b) * b;
}

static CUBEMMI_MAYBE_UNUSED CUBEMMI_PRINTF(2) void cubemmi_report(cubemm_error *error, const char *format, ...) {
    va_list arguments;
    if (!error) return;
    va_start(arguments, format);
    (void)vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

/* Writes the message and yields the status. As a macro, it shows compilers that the result is not CUBEMM_OK. */
#define CUBEMMI_FAIL(error, status, ...) (cubemmi_report(error, __VA_ARGS__), status)
#define CUBEMMI_REFUSE(error, ...) CUBEMMI_FAIL(error, CUBEMM_INVALID_ARGUMENT, __VA_ARGS__)

/* The first step of every call: resolves NULL options and clears the message. */
CUBEMMI_HOST const cubemm_options *cubemmi_begin_call(const cubemm_options *options) {
    static const cubemm_options defaults = CUBEMM_ZERO;
    if (options && options->error) options->error->message[0] = '\0';
    return options ? options : &defaults;
}

/* ======== src/config/types.h ======== */

/* X(type, name, bytes, the accumulator for inputs of this type) */
#define CUBEMMI_TYPES(X)                  \
    X(CUBEMM_F32, "f32", 4, CUBEMM_F32)   \
    X(CUBEMM_F64, "f64", 8, CUBEMM_F64)   \
    X(CUBEMM_F16, "f16", 2, CUBEMM_F32)   \
    X(CUBEMM_BF16, "bf16", 2, CUBEMM_F32) \
    X(CUBEMM_I8, "i8", 1, CUBEMM_I32)     \
    X(CUBEMM_U8, "u8", 1, CUBEMM_I32)     \
    X(CUBEMM_I32, "i32", 4, CUBEMM_NO_TYPE)

#define CUBEMMI_NAME_IF(id, name, bytes, accumulator) type == (id) ? (name):
#define CUBEMMI_SIZE_IF(id, name, bytes, accumulator) type == (id) ? (bytes):
#define CUBEMMI_ACCUMULATOR_IF(id, name, bytes, accumulator) type == (id) ? (accumulator):

CUBEMMI_HOST const char *cubemmi_name_of(cubemm_type type) {
    return CUBEMMI_TYPES(CUBEMMI_NAME_IF) "invalid";
}
CUBEMMI_PURE int cubemmi_size_of(cubemm_type type) {
    return CUBEMMI_TYPES(CUBEMMI_SIZE_IF) 0;
}
CUBEMMI_PURE cubemm_type cubemmi_accumulator_of(cubemm_type type) {
    return CUBEMMI_TYPES(CUBEMMI_ACCUMULATOR_IF) CUBEMM_NO_TYPE;
}

#undef CUBEMMI_NAME_IF
#undef CUBEMMI_SIZE_IF
#undef CUBEMMI_ACCUMULATOR_IF

CUBEMMI_PURE bool cubemmi_is_half(cubemm_type type) {
    return type == CUBEMM_F16 || type == CUBEMM_BF16;
}
CUBEMMI_PURE bool cubemmi_is_byte(cubemm_type type) {
    return type == CUBEMM_I8 || type == CUBEMM_U8;
}

CUBEMMI_PURE bool cubemmi_can_multiply(cubemm_type lhs, cubemm_type rhs) {
    return cubemmi_is_byte(lhs) ? cubemmi_is_byte(rhs) : lhs == rhs && cubemmi_accumulator_of(lhs) != CUBEMM_NO_TYPE;
}

/* Whether products of `input` may be written as `out`. */
CUBEMMI_PURE bool cubemmi_can_output(cubemm_type input, cubemm_type out) {
    return out == cubemmi_accumulator_of(input) || (cubemmi_is_half(input) && cubemmi_is_half(out));
}

/* ======== src/config/overlap.h ======== */

/* Two elements share memory when a sum of index-times-stride terms falls in a small range. The search below takes the
 * largest stride first; in views of a dense array that leaves each index only a few candidates. */

enum { CUBEMMI_MAX_TERMS = 2 * CUBEMM_MAX_RANK, CUBEMMI_OVERLAP_BUDGET = 1 << 20 };

/* The sum of stride[i] * x[i], with 0 <= x[i] <= last[i]. Strides are positive, distinct and in falling order. */
typedef struct cubemmi_terms {
    int count;
    int64_t stride[CUBEMMI_MAX_TERMS], last[CUBEMMI_MAX_TERMS];
} cubemmi_terms;

CUBEMMI_HOST void cubemmi_add_term(cubemmi_terms *terms, int64_t stride, int64_t last) {
    int at = 0;
    if (stride == 0 || last == 0) return;
    while (at < terms->count && terms->stride[at] > stride) at++;
    if (at < terms->count && terms->stride[at] == stride) {
        terms->last[at] += last;
        return;
    }
    for (int i = terms->count++; i > at; i--) {
        terms->stride[i] = terms->stride[i - 1];
        terms->last[i] = terms->last[i - 1];
    }
    terms->stride[at] = stride;
    terms->last[at] = last;
}

CUBEMMI_HOST int64_t cubemmi_gcd(int64_t a, int64_t b) {
    while (b) {
        const int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* Whether the terms from `first` on can sum to a value in [low, high]. A spent budget answers yes, the safe answer. */
static CUBEMMI_MAYBE_UNUSED bool cubemmi_can_sum_to(const cubemmi_terms *terms, int first, int64_t low, int64_t high,
                                                    int *budget) {
    int64_t reach = 0, divisor = 0;
    if (high < 0) return false;
    if (low <= 0) return true;
    if (first == terms->count) return false;
    const int64_t stride = terms->stride[first];
    for (int i = first + 1; i < terms->count; i++) {
        reach += terms->stride[i] * terms->last[i];
        divisor = cubemmi_gcd(terms->stride[i], divisor);
    }
    if (high - high % cubemmi_gcd(stride, divisor) < low) return false;
    const int64_t last = cubemmi_min64(terms->last[first], high / stride);
    for (int64_t x = low > reach ? cubemmi_ceil_div(low - reach, stride) : 0; x <= last; x++)
        if (--*budget < 0 || cubemmi_can_sum_to(terms, first + 1, low - x * stride, high - x * stride, budget))
            return true;
    return false;
}

/* Whether two different indices of a tensor, whose sizes have been checked, can name one element. */
CUBEMMI_HOST bool cubemmi_overlaps_itself(const cubemm_tensor *tensor) {
    int budget = CUBEMMI_OVERLAP_BUDGET;
    /* Take each axis as the one of largest stride on which the indices differ: by 1 or more there, by anything below.
     */
    for (int axis = 0; axis < tensor->rank; axis++) {
        cubemmi_terms terms;
        int64_t reach = 0;
        if (tensor->shape[axis] < 2) continue;
        const int64_t stride = cubemmi_abs64(tensor->strides[axis]);
        terms.count = 0;
        for (int other = 0; other < tensor->rank; other++) {
            if (other == axis || tensor->shape[other] < 2 || cubemmi_abs64(tensor->strides[other]) > stride) continue;
            reach += cubemmi_abs64(tensor->strides[other]) * (tensor->shape[other] - 1);
            cubemmi_add_term(&terms, cubemmi_abs64(tensor->strides[other]), 2 * (tensor->shape[other] - 1));
        }
        if (reach < stride) continue;
        cubemmi_add_term(&terms, stride, tensor->shape[axis] - 2);
        if (cubemmi_can_sum_to(&terms, 0, reach - stride, reach - stride, &budget)) return true;
    }
    return false;
}

/* ======== src/config/problem.h ======== */

/* From a caller's tensors to a cubemm_problem: check everything that needs no data, then simplify. */

/* No tensor may count more elements or span more bytes, which keeps every later sum of offsets inside 64 bits. */
#define CUBEMMI_MAX_EXTENT ((int64_t)1 << 59)

CUBEMMI_HOST int64_t cubemmi_rows_of(const cubemm_tensor *tensor) {
    return tensor->shape[tensor->rank - 2];
}
CUBEMMI_HOST int64_t cubemmi_cols_of(const cubemm_tensor *tensor) {
    return tensor->shape[tensor->rank - 1];
}

CUBEMMI_HOST bool cubemmi_is_empty(const cubemm_tensor *tensor) {
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->shape[axis] == 0) return true;
    return false;
}

/* The product of two counts, or a value just above CUBEMMI_MAX_EXTENT if it is larger than that. */
CUBEMMI_HOST int64_t cubemmi_bounded_product(int64_t a, int64_t b) {
    if ((a | b) >> 29 == 0 || b == 0 || a <= CUBEMMI_MAX_EXTENT / b) return a * b;
    return CUBEMMI_MAX_EXTENT + 1;
}

CUBEMMI_HOST int cubemmi_alignment_of(const void *data) {
    const int low_bits = (int)((uintptr_t)data & 15) | 16;
    return low_bits & -low_bits;
}

/* Checks a tensor alone, and gives the operand its type, alignment and span. */
CUBEMMI_HOST cubemm_status cubemmi_measure(cubemm_operand *operand, const cubemm_tensor *tensor, const char *name,
                                           cubemm_error *error) {
    int type; /* C++ may assume that an enum is in range, and this one is not yet known to be */
    memcpy(&type, &tensor->type, sizeof type);
    if (type < CUBEMM_F32 || type > CUBEMM_I32) return CUBEMMI_REFUSE(error, "%s has the invalid type %d", name, type);
    if (tensor->rank < 2 || tensor->rank > CUBEMM_MAX_RANK)
        return CUBEMMI_REFUSE(error, "%s has rank %d, outside 2..%d", name, tensor->rank, CUBEMM_MAX_RANK);
    const int size = cubemmi_size_of(tensor->type);
    const bool empty = cubemmi_is_empty(tensor);
    int64_t count = 1;
    operand->type = tensor->type;
    operand->alignment = cubemmi_alignment_of(tensor->data);
    operand->end_byte = size;
    for (int axis = 0; axis < tensor->rank; axis++) {
        const int64_t extent = tensor->shape[axis], stride = tensor->strides[axis];
        if (extent < 0)
            return CUBEMMI_REFUSE(error, "%s has the negative extent %lld on axis %d", name, (long long)extent, axis);
        if (empty || extent == 1) continue;
        const int64_t step = cubemmi_bounded_product(cubemmi_abs64(cubemmi_max64(stride, -INT64_MAX)), size);
        const int64_t reach = cubemmi_bounded_product(step, extent - 1);
        operand->first_byte -= stride < 0 ? reach : 0;
        operand->end_byte += stride < 0 ? 0 : reach;
        count = cubemmi_bounded_product(count, extent);
        if (count > CUBEMMI_MAX_EXTENT || operand->end_byte - operand->first_byte > CUBEMMI_MAX_EXTENT)
            return CUBEMMI_REFUSE(error,
                                  "%s overflows 2^59 elements or bytes at axis %d, with extent %lld and stride %lld",
                                  name, axis, (long long)extent, (long long)stride);
    }
    return CUBEMM_OK;
}

/* Gives the operand its strides, and checks that all but its last `own_axes` axes broadcast to out's. */
CUBEMMI_HOST cubemm_status cubemmi_broadcast(cubemm_operand *operand, const cubemm_tensor *tensor, int own_axes,
                                             const cubemm_tensor *out, const char *name, cubemm_error *error) {
    const bool empty = cubemmi_is_empty(tensor);
    for (int back = 0; back < tensor->rank; back++) {
        const int axis = tensor->rank - 1 - back;
        const int64_t extent = tensor->shape[axis], wanted = back < out->rank ? out->shape[out->rank - 1 - back] : 1;
        const int64_t stride = empty || extent == 1 ? 0 : tensor->strides[axis];
        if (back >= own_axes && extent != 1 && extent != wanted)
            return CUBEMMI_REFUSE(error, "%s has extent %lld on axis %d, which does not broadcast to out's %lld", name,
                                  (long long)extent, axis, (long long)wanted);
        if (back == 0) operand->col_stride = stride;
        if (back == 1) operand->row_stride = stride;
        if (back >= 2) operand->batch_strides[back - 2] = stride;
    }
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_check_types(const cubemm_problem *problem, cubemm_error *error) {
    const cubemm_type lhs = problem->lhs.type, rhs = problem->rhs.type, bias = problem->bias.type;
    if (!cubemmi_can_multiply(lhs, rhs) || !cubemmi_can_output(lhs, problem->out.type))
        return CUBEMMI_REFUSE(error, "unsupported types: %s by %s into %s", cubemmi_name_of(lhs), cubemmi_name_of(rhs),
                              cubemmi_name_of(problem->out.type));
    if (bias && !cubemmi_can_output(lhs, bias))
        return CUBEMMI_REFUSE(error, "unsupported types: %s bias with %s inputs", cubemmi_name_of(bias),
                              cubemmi_name_of(lhs));
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_round_scalar(double *result, double value, cubemm_type accumulator, const char *name,
                                                cubemm_error *error) {
    if (accumulator == CUBEMM_I32 && !(value >= INT32_MIN && value <= INT32_MAX && value == (double)(int32_t)value))
        return CUBEMMI_REFUSE(error, "an i32 output needs an integral %s within 32 bits, not %.17g", name, value);
    *result = accumulator == CUBEMM_F32 ? (double)(float)value : value;
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_check_options(const cubemm_options *options, cubemm_error *error) {
    int precision;
    memcpy(&precision, &options->precision, sizeof precision);
    if (options->threads < 0) return CUBEMMI_REFUSE(error, "options.threads is negative: %d", options->threads);
    if (precision < CUBEMM_PRECISION_FULL || precision > CUBEMM_PRECISION_TF32)
        return CUBEMMI_REFUSE(error, "options.precision has the invalid value %d", precision);
    if (options->schedule && !options->kernel) return CUBEMMI_REFUSE(error, "options.schedule needs options.kernel");
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_operand cubemmi_transposed_operand(cubemm_operand operand) {
    const int64_t row_stride = operand.row_stride;
    operand.row_stride = operand.col_stride;
    operand.col_stride = row_stride;
    return operand;
}

/* out = lhs * rhs becomes out' = rhs' * lhs'. */
CUBEMMI_HOST void cubemmi_transpose_problem(cubemm_problem *problem) {
    const cubemm_operand lhs = problem->lhs;
    const int64_t m = problem->m;
    problem->m = problem->n;
    problem->n = m;
    problem->lhs = cubemmi_transposed_operand(problem->rhs);
    problem->rhs = cubemmi_transposed_operand(lhs);
    problem->out = cubemmi_transposed_operand(problem->out);
    problem->bias = cubemmi_transposed_operand(problem->bias);
    problem->transposed = !problem->transposed;
}

CUBEMMI_HOST void cubemmi_remove_batch_axis(cubemm_problem *problem, int axis) {
    cubemm_operand *const operands[] = {&problem->lhs, &problem->rhs, &problem->out, &problem->bias};
    for (; axis < problem->batch_rank; axis++) {
        const bool last = axis + 1 == problem->batch_rank;
        problem->batch_shape[axis] = last ? 1 : problem->batch_shape[axis + 1];
        for (int i = 0; i < 4; i++) operands[i]->batch_strides[axis] = last ? 0 : operands[i]->batch_strides[axis + 1];
    }
    problem->batch_rank--;
}

/* Drops batch axes of extent 1, and joins each axis to the one below if every operand runs straight on. */
CUBEMMI_HOST void cubemmi_merge_batch_axes(cubemm_problem *problem) {
    const cubemm_operand *const operands[] = {&problem->lhs, &problem->rhs, &problem->out, &problem->bias};
    for (int axis = 0; axis < problem->batch_rank;) {
        bool joins = axis > 0;
        for (int i = 0; joins && i < 4; i++)
            joins = operands[i]->batch_strides[axis] ==
                    operands[i]->batch_strides[axis - 1] * problem->batch_shape[axis - 1];
        if (joins) problem->batch_shape[axis - 1] *= problem->batch_shape[axis];
        if (joins || problem->batch_shape[axis] == 1)
            cubemmi_remove_batch_axis(problem, axis);
        else
            axis++;
    }
}

/* Batches that share one rhs are just more rows, if the other operands' rows run straight on. */
CUBEMMI_HOST void cubemmi_fold_batches_into_rows(cubemm_problem *problem) {
    cubemm_operand *const operands[] = {&problem->lhs, &problem->out, &problem->bias};
    for (int axis = 0; axis < problem->batch_rank;) {
        bool folds = problem->rhs.batch_strides[axis] == 0;
        for (int i = 0; folds && problem->m > 1 && i < 3; i++)
            folds = operands[i]->batch_strides[axis] == operands[i]->row_stride * problem->m;
        if (!folds) {
            axis++;
            continue;
        }
        for (int i = 0; problem->m == 1 && i < 3; i++) operands[i]->row_stride = operands[i]->batch_strides[axis];
        problem->m *= problem->batch_shape[axis];
        cubemmi_remove_batch_axis(problem, axis);
    }
}

/* An axis of extent 1 can pass for the contiguous one. */
CUBEMMI_HOST void cubemmi_claim_unit_axis(cubemm_operand *operand, int64_t rows, int64_t cols) {
    if (operand->row_stride == 1 || operand->col_stride == 1) return;
    if (cols == 1)
        operand->col_stride = 1;
    else if (rows == 1)
        operand->row_stride = 1;
}

CUBEMMI_HOST void cubemmi_simplify(cubemm_problem *problem) {
    cubemmi_merge_batch_axes(problem);
    for (int side = 0; side < 2 && problem->batch_rank; side++) {
        cubemmi_fold_batches_into_rows(problem);
        cubemmi_transpose_problem(problem);
    }
    const bool down_columns = cubemmi_abs64(problem->out.row_stride) < cubemmi_abs64(problem->out.col_stride);
    if (problem->m > 1 ? problem->n == 1 || down_columns : problem->n == 1 && problem->transposed)
        cubemmi_transpose_problem(problem);
    cubemmi_claim_unit_axis(&problem->lhs, problem->m, problem->k);
    cubemmi_claim_unit_axis(&problem->rhs, problem->k, problem->n);
    cubemmi_claim_unit_axis(&problem->out, problem->m, problem->n);
    problem->batches = 1;
    for (int axis = 0; axis < problem->batch_rank; axis++) problem->batches *= problem->batch_shape[axis];
}

CUBEMMI_HOST cubemm_status cubemmi_read_tensors(cubemm_problem *problem, const cubemm_tensor *lhs,
                                                const cubemm_tensor *rhs, const cubemm_tensor *out,
                                                const cubemm_tensor *bias, cubemm_error *error) {
    int has_bias;
    memcpy(&has_bias, &bias->type, sizeof has_bias);
    CUBEMMI_TRY(cubemmi_measure(&problem->lhs, lhs, "lhs", error));
    CUBEMMI_TRY(cubemmi_measure(&problem->rhs, rhs, "rhs", error));
    CUBEMMI_TRY(cubemmi_measure(&problem->out, out, "out", error));
    if (has_bias) CUBEMMI_TRY(cubemmi_measure(&problem->bias, bias, "bias", error));
    CUBEMMI_TRY(cubemmi_check_types(problem, error));
    problem->m = cubemmi_rows_of(lhs);
    problem->n = cubemmi_cols_of(rhs);
    problem->k = cubemmi_cols_of(lhs);
    if (cubemmi_rows_of(rhs) != problem->k || cubemmi_rows_of(out) != problem->m || cubemmi_cols_of(out) != problem->n)
        return CUBEMMI_REFUSE(error, "shapes do not match: lhs is %lldx%lld, rhs %lldx%lld and out %lldx%lld",
                              (long long)problem->m, (long long)problem->k, (long long)cubemmi_rows_of(rhs),
                              (long long)problem->n, (long long)cubemmi_rows_of(out), (long long)cubemmi_cols_of(out));
    CUBEMMI_TRY(cubemmi_broadcast(&problem->lhs, lhs, 2, out, "lhs", error));
    CUBEMMI_TRY(cubemmi_broadcast(&problem->rhs, rhs, 2, out, "rhs", error));
    CUBEMMI_TRY(cubemmi_broadcast(&problem->out, out, 2, out, "out", error));
    return has_bias ? cubemmi_broadcast(&problem->bias, bias, 0, out, "bias", error) : CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_make_problem(cubemm_problem *problem, double alpha, const cubemm_tensor *lhs,
                                                const cubemm_tensor *rhs, double beta, const cubemm_tensor *out,
                                                const cubemm_options *options) {
    cubemm_error *const error = options->error;
    memset(problem, 0, sizeof *problem);
    CUBEMMI_TRY(cubemmi_check_options(options, error));
    CUBEMMI_TRY(cubemmi_read_tensors(problem, lhs, rhs, out, &options->bias, error));
    CUBEMMI_TRY(cubemmi_round_scalar(&problem->alpha, alpha, cubemmi_accumulator_of(lhs->type), "alpha", error));
    CUBEMMI_TRY(cubemmi_round_scalar(&problem->beta, beta, cubemmi_accumulator_of(lhs->type), "beta", error));
    problem->precision = options->precision;
    problem->batch_invariant = options->batch_invariant;
    if (cubemmi_is_empty(out)) return CUBEMM_OK;
    if (cubemmi_overlaps_itself(out))
        return CUBEMMI_REFUSE(error, "out overlaps itself: it is %lldx%lld with strides %lld and %lld, in %d axes",
                              (long long)problem->m, (long long)problem->n, (long long)out->strides[out->rank - 2],
                              (long long)out->strides[out->rank - 1], out->rank);
    if (problem->alpha == 0) problem->k = 0;
    if (problem->k == 0) problem->alpha = 0;
    problem->batch_rank = out->rank - 2;
    for (int axis = 0; axis < CUBEMM_MAX_BATCH_RANK; axis++)
        problem->batch_shape[axis] = axis < problem->batch_rank ? out->shape[out->rank - 3 - axis] : 1;
    cubemmi_simplify(problem);
    return CUBEMM_OK;
}

/* ======== src/config/operands.h ======== */

/* The data that one run of a problem works on, and the checks that need it. */

typedef struct cubemmi_data {
    const char *lhs, *rhs, *bias; /* in the problem's order, which may not be the caller's */
    char *out;
} cubemmi_data;

/* Where a batch starts, in elements. */
CUBEMMI_HOST int64_t cubemmi_batch_offset(const cubemm_problem *problem, const cubemm_operand *operand, int64_t batch) {
    int64_t offset = 0;
    for (int axis = 0; axis < problem->batch_rank; axis++) {
        offset += batch % problem->batch_shape[axis] * operand->batch_strides[axis];
        batch /= problem->batch_shape[axis];
    }
    return offset;
}

CUBEMMI_HOST void cubemmi_add_operand_terms(cubemmi_terms *terms, const cubemm_problem *problem,
                                            const cubemm_operand *operand, int64_t rows, int64_t cols) {
    const int size = cubemmi_size_of(operand->type);
    cubemmi_add_term(terms, cubemmi_abs64(operand->row_stride) * size, rows - 1);
    cubemmi_add_term(terms, cubemmi_abs64(operand->col_stride) * size, cols - 1);
    for (int axis = 0; axis < problem->batch_rank; axis++)
        cubemmi_add_term(terms, cubemmi_abs64(operand->batch_strides[axis]) * size, problem->batch_shape[axis] - 1);
}

CUBEMMI_HOST bool cubemmi_overlaps_out(const cubemm_problem *problem, const void *out, const cubemm_operand *input,
                                       const void *data, int64_t rows, int64_t cols) {
    const uint64_t out_start = (uint64_t)(uintptr_t)out + (uint64_t)problem->out.first_byte;
    const uint64_t input_end = (uint64_t)(uintptr_t)data + (uint64_t)input->end_byte;
    const int64_t spans = problem->out.end_byte - problem->out.first_byte + input->end_byte - input->first_byte;
    if (input_end - out_start >= (uint64_t)spans || input_end == out_start) return false;
    /* Walk up from out's first element and down from the input's last: together they must cover the distance. */
    const int64_t distance = (int64_t)(input_end - out_start);
    const int sizes = cubemmi_size_of(problem->out.type) + cubemmi_size_of(input->type);
    cubemmi_terms terms = CUBEMM_ZERO;
    int budget = CUBEMMI_OVERLAP_BUDGET;
    cubemmi_add_operand_terms(&terms, problem, &problem->out, problem->m, problem->n);
    cubemmi_add_operand_terms(&terms, problem, input, rows, cols);
    return cubemmi_can_sum_to(&terms, 0, distance - sizes + 1, distance - 1, &budget);
}

CUBEMMI_HOST bool cubemmi_bias_is_out(const cubemm_problem *problem, const cubemmi_data *data) {
    const cubemm_operand *bias = &problem->bias, *out = &problem->out;
    return data->bias == data->out && bias->type == out->type &&
           (problem->m == 1 || bias->row_stride == out->row_stride) &&
           (problem->n == 1 || bias->col_stride == out->col_stride) &&
           memcmp(bias->batch_strides, out->batch_strides, sizeof out->batch_strides) == 0;
}

CUBEMMI_HOST cubemm_status cubemmi_check_pointer(const void *data, cubemm_type type, const char *name,
                                                 cubemm_error *error) {
    if (!data) return CUBEMMI_REFUSE(error, "%s has NULL data", name);
    if (cubemmi_alignment_of(data) < cubemmi_size_of(type))
        return CUBEMMI_REFUSE(error, "%s is aligned to %d bytes, but %s needs %d", name, cubemmi_alignment_of(data),
                              cubemmi_name_of(type), cubemmi_size_of(type));
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_check_input(const cubemm_problem *problem, const void *out,
                                               const cubemm_operand *input, const void *data, int64_t rows,
                                               int64_t cols, const char *name, cubemm_error *error) {
    CUBEMMI_TRY(cubemmi_check_pointer(data, input->type, name, error));
    if (cubemmi_overlaps_out(problem, out, input, data, rows, cols))
        return CUBEMMI_REFUSE(error, "out overlaps %s, which starts %lld bytes after it", name,
                              (long long)((uintptr_t)data - (uintptr_t)out));
    return CUBEMM_OK;
}

/* Checks the caller's pointers and puts them in the problem's order. An empty problem accepts any. */
CUBEMMI_HOST cubemm_status cubemmi_bind(cubemmi_data *data, const cubemm_problem *problem, const void *lhs,
                                        const void *rhs, void *out, const cubemm_options *options) {
    cubemm_error *const error = options->error;
    const bool transposed = problem->transposed;
    data->lhs = (const char *)(transposed ? rhs : lhs);
    data->rhs = (const char *)(transposed ? lhs : rhs);
    data->bias = problem->bias.type ? (const char *)options->bias.data : NULL;
    data->out = (char *)out;
    if (problem->batches == 0) return CUBEMM_OK;
    if (options->workspace_size && !options->workspace)
        return CUBEMMI_REFUSE(error, "the workspace is NULL, but its size is %llu",
                              (unsigned long long)options->workspace_size);
    CUBEMMI_TRY(cubemmi_check_pointer(out, problem->out.type, "out", error));
    if (problem->k) {
        CUBEMMI_TRY(cubemmi_check_input(problem, out, &problem->lhs, data->lhs, problem->m, problem->k,
                                        transposed ? "rhs" : "lhs", error));
        CUBEMMI_TRY(cubemmi_check_input(problem, out, &problem->rhs, data->rhs, problem->k, problem->n,
                                        transposed ? "lhs" : "rhs", error));
    }
    if (!problem->bias.type || cubemmi_bias_is_out(problem, data)) return CUBEMM_OK;
    return cubemmi_check_input(problem, out, &problem->bias, data->bias, problem->m, problem->n, "bias", error);
}

/* The first step of running a plan on any back end. */
CUBEMMI_HOST cubemm_status cubemmi_check_plan(const cubemm_plan *plan, cubemm_backend backend, cubemm_error *error) {
    if (!plan) return CUBEMMI_REFUSE(error, "the plan is NULL");
    if (plan->backend != backend) return CUBEMMI_REFUSE(error, "the plan failed, or was made for another back end");
    return CUBEMM_OK;
}

/* ======== src/config/device.h ======== */

/* What a device offers and this build has code for. */
typedef enum cubemmi_feature {
    CUBEMMI_FEATURE_AVX2 = 1 << 0,
    CUBEMMI_FEATURE_MMA_F16 = 1 << 1,          /* sm_75 */
    CUBEMMI_FEATURE_MMA = 1 << 2,              /* sm_80: bf16, tf32, 8-bit integers and f64 too */
    CUBEMMI_FEATURE_DEPENDENT_LAUNCH = 1 << 3, /* sm_90: a kernel may start while the one before it drains */
    CUBEMMI_FEATURE_WGMMA = 1 << 4             /* sm_90a, with TMA and clusters */
} cubemmi_feature;

/* All that validation and selection know of a device, so that tests can describe any. */
typedef struct cubemmi_device {
    uint32_t features;
    int plane_size;
    int max_cube_units;
    int max_shared_bytes; /* for one cube; on the CPU, one thread's packed panels */
    /* The rest feeds the GPU's cost model. */
    int architecture; /* such as 90 */
    int multiprocessors;
    int multiprocessor_shared_bytes;
    int64_t cache_bytes;
    int memory_bytes_per_microsecond;
    int megahertz;
} cubemmi_device;

/* Refuses nothing that some device could run: what a blueprint fails here, it fails everywhere. */
CUBEMMI_PURE cubemmi_device cubemmi_unlimited_device(int plane_size) {
    cubemmi_device device = CUBEMM_ZERO;
    device.features = UINT32_MAX;
    device.plane_size = plane_size;
    device.max_cube_units = INT32_MAX;
    device.max_shared_bytes = INT32_MAX;
    return device;
}

/* ======== src/config/rules.h ======== */

/* Every reason to refuse a kernel: X(name, status, message). A message may show the verdict's two numbers. */
/* clang-format off */
#define CUBEMMI_RULES(X) \
    X(SIZE_RANGE, INVALID_CONFIG, "a size or count of the blueprint is %lld, outside 1..%lld") \
    /* tile */ \
    X(TILE_TYPES, INVALID_CONFIG, "the tile cannot multiply types %lld and %lld") \
    X(TILE_FLAVOR, INVALID_CONFIG, "there is no tile flavor %lld") \
    X(TILE_PRECISION, INVALID_CONFIG, "tf32 is for f32 on tensor cores, which have no other f32") \
    X(TILE_SHAPE, INVALID_CONFIG, "the flavor has no %lldx%lld tile") \
    X(TILE_DEPTH, INVALID_CONFIG, "the tile's k is %lld, but the flavor's is %lld") \
    X(FEATURE, UNAVAILABLE, "this device or build lacks the tile's instructions (it needs features %#llx, and has %#llx)") \
    X(PLANE_SIZE, UNAVAILABLE, "the kernel is for planes of %lld units, but this device's have %lld") \
    /* stage */ \
    X(STAGE_DEPTH, INVALID_CONFIG, "a stage has %lld partitions along k, not 1") \
    X(STAGE_LANES, INVALID_CONFIG, "%lldx%lld units do not divide into whole planes") \
    X(STAGE_ROW_BYTES, INVALID_CONFIG, "a swizzled stage cannot have rows of %lld bytes") \
    X(STAGE_WARPGROUP_TILES, INVALID_CONFIG, "a warpgroup's partition is %lld tiles wide, not 1") \
    X(STAGE_ACCUMULATORS, INVALID_CONFIG, "a unit would hold %lld accumulator registers, above %lld") \
    /* global */ \
    X(GLOBAL_FLAVOR, INVALID_CONFIG, "algorithm %lld cannot feed tile flavor %lld") \
    X(GLOBAL_STAGES, INVALID_CONFIG, "the algorithm cannot work with %lld stages") \
    X(GLOBAL_FRAGMENTS, INVALID_CONFIG, "double-buffered fragments need an even number of tiles along k, not %lld") \
    X(GLOBAL_LOAD_SHARE, INVALID_CONFIG, "a stage of %lld vectors does not divide among %lld units") \
    X(GLOBAL_BOX, INVALID_CONFIG, "a stage of %lld rows is above TMA's %lld") \
    X(GLOBAL_STRIP, INVALID_CONFIG, "a plane's %lld columns do not divide into strips of %lld") \
    /* batch */ \
    X(BATCH_TEAMS, INVALID_CONFIG, "a cube cannot hold %lld teams of %lld units with this algorithm") \
    X(CUBE_UNITS, UNAVAILABLE, "a cube of %lld units is above this device's %lld") \
    X(SHARED_MEMORY, UNAVAILABLE, "the kernel needs %lld bytes of shared memory, above this device's %lld") \
    /* a kernel and a problem */ \
    X(PROBLEM_TYPES, INVALID_CONFIG, "the kernel is not for inputs of types %lld and %lld") \
    X(PROBLEM_PRECISION, INVALID_CONFIG, "the kernel narrows its inputs, which options.precision does not allow") \
    X(PROBLEM_INVARIANCE, INVALID_CONFIG, "options.batch_invariant rules out this order of summing k") \
    X(PROBLEM_LAYOUT, INVALID_CONFIG, "the kernel cannot read an input with strides %lld and %lld") \
    X(PROBLEM_ALIGNMENT, INVALID_CONFIG, "an input's rows are aligned to %lld bytes, but the kernel needs %lld") \
    X(PROBLEM_EXTENT, INVALID_CONFIG, "the problem has an extent or batch rank of %lld, above the kernel's %lld") \
    /* a schedule */ \
    X(SCHEDULE_CLUSTER, INVALID_CONFIG, "the kernel cannot run in %lldx%lld clusters") \
    X(SCHEDULE_SPLITS, INVALID_CONFIG, "the kernel cannot split k %lld ways in a cluster and %lld through the workspace") \
    X(SCHEDULE_BAND, INVALID_CONFIG, "a band cannot have %lld rows") \
    X(SCHEDULE_WORKSPACE, INVALID_CONFIG, "the schedule needs %lld bytes of workspace, but has %lld")
/* clang-format on */

#define CUBEMMI_RULE_ID(name, status, message) CUBEMMI_RULE_##name,
typedef enum cubemmi_rule { CUBEMMI_RULE_NONE, CUBEMMI_RULES(CUBEMMI_RULE_ID) CUBEMMI_RULE_COUNT } cubemmi_rule;
#undef CUBEMMI_RULE_ID

/* The first rule that was broken, if any, and the numbers that broke it. */
typedef struct cubemmi_verdict {
    cubemmi_rule broken;
    int64_t first, second;
} cubemmi_verdict;

CUBEMMI_PURE cubemmi_verdict cubemmi_breaks(cubemmi_rule rule, int64_t first, int64_t second) {
    const cubemmi_verdict verdict = {rule, first, second};
    return verdict;
}

CUBEMMI_PURE cubemmi_verdict cubemmi_passes(void) {
    return cubemmi_breaks(CUBEMMI_RULE_NONE, 0, 0);
}

/* These two return from the calling validator if a rule is broken. */
#define CUBEMMI_REQUIRE(condition, rule, first, second) \
    if (!(condition)) return cubemmi_breaks(CUBEMMI_RULE_##rule, first, second)
#define CUBEMMI_VALIDATE(expression)                         \
    do {                                                     \
        const cubemmi_verdict cubemmi_judged = (expression); \
        if (cubemmi_judged.broken) return cubemmi_judged;    \
    } while (0)

/* Turns a verdict on the named kernel into a status and a message. */
CUBEMMI_HOST cubemm_status cubemmi_enforce(cubemmi_verdict verdict, const char *kernel, cubemm_error *error) {
#define CUBEMMI_RULE_ROW(name, status, message) {CUBEMM_##status, "%s breaks rule " #name ": " message},
    static const struct {
        cubemm_status status;
        const char *format;
    } rules[] = {{CUBEMM_OK, ""}, CUBEMMI_RULES(CUBEMMI_RULE_ROW)};
#undef CUBEMMI_RULE_ROW
    if (!verdict.broken) return CUBEMM_OK;
    return CUBEMMI_FAIL(error, rules[verdict.broken].status, rules[verdict.broken].format, kernel,
                        (long long)verdict.first, (long long)verdict.second);
}

/* ======== src/config/tile.h ======== */

/* The tile level: one small product in registers. */

enum {
    CUBEMMI_VECTOR_BYTES = 16,    /* the widest access that a unit makes */
    CUBEMMI_MMA_DEPTH_BYTES = 32, /* every tensor-core instruction takes this much of K */
    CUBEMMI_WARPGROUP_PLANES = 4,
    CUBEMMI_PLANE_ROWS = 16 /* under every staged flavor, a plane's accumulators form bands of this many rows */
};

typedef struct cubemmi_tile_config {
    cubemm_flavor flavor;
    cubemm_size size;
    cubemm_type lhs, rhs, accumulator; /* in registers */
    bool tf32;
    int plane_size;
    int units; /* that compute one tile together */
    uint32_t features;
} cubemmi_tile_config;

CUBEMMI_PURE bool cubemmi_uses_tensor_cores(cubemm_flavor flavor) {
    return flavor == CUBEMM_FLAVOR_MMA || flavor == CUBEMM_FLAVOR_WGMMA;
}

CUBEMMI_PURE cubemmi_tile_config cubemmi_expand_tile(cubemm_blueprint blueprint) {
    const bool native = cubemmi_uses_tensor_cores(blueprint.flavor);
    cubemmi_tile_config tile = CUBEMM_ZERO;
    tile.flavor = blueprint.flavor;
    tile.size = blueprint.tiling.tile;
    tile.accumulator = cubemmi_accumulator_of(blueprint.lhs);
    tile.lhs = native ? blueprint.lhs : tile.accumulator;
    tile.rhs = native ? blueprint.rhs : tile.accumulator;
    tile.tf32 = blueprint.precision == CUBEMM_PRECISION_TF32;
    tile.plane_size = blueprint.plane_size;
    tile.units = tile.flavor == CUBEMM_FLAVOR_REGISTER ? 1 : blueprint.plane_size;
    if (tile.flavor == CUBEMM_FLAVOR_WGMMA) {
        tile.units *= CUBEMMI_WARPGROUP_PLANES;
        tile.features = CUBEMMI_FEATURE_WGMMA;
    }
    if (tile.flavor == CUBEMM_FLAVOR_MMA)
        tile.features = tile.lhs == CUBEMM_F16 ? CUBEMMI_FEATURE_MMA_F16 : CUBEMMI_FEATURE_MMA;
    if (blueprint.instruction_set == CUBEMM_ISA_AVX2) tile.features = CUBEMMI_FEATURE_AVX2;
    return tile;
}

CUBEMMI_PURE bool cubemmi_flavor_has_shape(cubemmi_tile_config tile) {
    const int m = tile.size.m, n = tile.size.n;
    if (tile.flavor == CUBEMM_FLAVOR_MMA) return m == 16 && n == 8;
    if (tile.flavor == CUBEMM_FLAVOR_WGMMA) return m == 64 && n <= 256 && n % (cubemmi_is_byte(tile.lhs) ? 16 : 8) == 0;
    if (tile.plane_size == 1) return true;
    return tile.flavor == CUBEMM_FLAVOR_REGISTER ? m == 4 && (n == 2 || n == 4) : m == 1 && n == 1;
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_tile(cubemmi_tile_config tile, cubemmi_device device) {
    const bool tensor_cores = cubemmi_uses_tensor_cores(tile.flavor);
    CUBEMMI_REQUIRE(tile.flavor >= CUBEMM_FLAVOR_REGISTER && tile.flavor <= CUBEMM_FLAVOR_WGMMA, TILE_FLAVOR,
                    tile.flavor, 0);
    CUBEMMI_REQUIRE(tile.flavor != CUBEMM_FLAVOR_WGMMA || tile.lhs != CUBEMM_F64, TILE_TYPES, tile.lhs, tile.rhs);
    CUBEMMI_REQUIRE(tile.tf32 == (tensor_cores && tile.lhs == CUBEMM_F32), TILE_PRECISION, 0, 0);
    CUBEMMI_REQUIRE(cubemmi_flavor_has_shape(tile), TILE_SHAPE, tile.size.m, tile.size.n);
    if (tensor_cores || (tile.flavor == CUBEMM_FLAVOR_REGISTER && tile.plane_size > 1)) {
        const int depth = tensor_cores ? CUBEMMI_MMA_DEPTH_BYTES / cubemmi_max(cubemmi_size_of(tile.lhs), 1) : 1;
        CUBEMMI_REQUIRE(tile.size.k == depth, TILE_DEPTH, tile.size.k, depth);
    }
    CUBEMMI_REQUIRE((device.features & tile.features) == tile.features, FEATURE, tile.features, device.features);
    CUBEMMI_REQUIRE(tile.plane_size == device.plane_size, PLANE_SIZE, tile.plane_size, device.plane_size);
    return cubemmi_passes();
}

/* ======== src/config/stage.h ======== */

/* The stage level: the product of two staged blocks, partitioned over units, planes or warpgroups. */

enum {
    CUBEMMI_SWIZZLE_BYTES = 128, /* the widest swizzle, and one row of shared memory's banks */
    CUBEMMI_LANE_ROWS = 4        /* a plane's register tiles form a grid with this many rows */
};

/* One input's part of a stage: `extent` rows of lhs or columns of rhs, by `depth` of K. */
typedef struct cubemmi_stage_memory {
    cubemm_type global_type, type;
    int extent, depth;
    bool k_major;        /* K is the contiguous axis */
    bool follows_global; /* the tile reads either layout, so k_major is set at run time to match the input */
    bool swizzled;       /* in panels whose 16-byte vectors are permuted as TMA does it */
    int padding;         /* bytes after each row, if not swizzled */
    int bytes;
} cubemmi_stage_memory;

typedef struct cubemmi_stage_config {
    cubemmi_tile_config tile;
    cubemm_size partition;  /* in tiles */
    cubemm_size partitions; /* in the stage */
    cubemm_size block;      /* in elements */
    int units, planes;
    int accumulators; /* values in each unit */
    cubemmi_stage_memory lhs, rhs;
} cubemmi_stage_config;

/* A stage has `outer` rows of `inner` contiguous elements. */
CUBEMMI_PURE int cubemmi_inner_of(cubemmi_stage_memory memory) {
    return memory.k_major ? memory.depth : memory.extent;
}
CUBEMMI_PURE int cubemmi_outer_of(cubemmi_stage_memory memory) {
    return memory.k_major ? memory.extent : memory.depth;
}

/* The width of a swizzled stage's panels. */
CUBEMMI_PURE int cubemmi_panel_bytes(cubemmi_stage_memory memory) {
    return cubemmi_min(cubemmi_inner_of(memory) * cubemmi_size_of(memory.type), CUBEMMI_SWIZZLE_BYTES);
}

CUBEMMI_PURE cubemmi_stage_memory cubemmi_in_layout(cubemmi_stage_memory memory, bool k_major) {
    if (memory.follows_global) memory.k_major = k_major;
    return memory;
}

CUBEMMI_PURE cubemmi_stage_memory cubemmi_expand_memory(cubemmi_tile_config tile, cubemm_type global_type, int extent,
                                                        int depth) {
    cubemmi_stage_memory memory = CUBEMM_ZERO;
    memory.global_type = global_type;
    memory.type = tile.flavor == CUBEMM_FLAVOR_REGISTER ? tile.accumulator : global_type;
    memory.extent = extent;
    memory.depth = depth;
    memory.k_major = tile.flavor != CUBEMM_FLAVOR_REGISTER;
    memory.swizzled = cubemmi_uses_tensor_cores(tile.flavor);
    /* Tensor cores can transpose only 16-bit elements, and a warpgroup only whole panels of them. */
    memory.follows_global = memory.swizzled && cubemmi_is_half(global_type) &&
                            (extent % 64 == 0 || (tile.flavor == CUBEMM_FLAVOR_MMA && extent <= 32));
    /* This spreads a transposing load over the banks. */
    memory.padding = !memory.k_major && tile.plane_size > 1 ? CUBEMMI_VECTOR_BYTES : 0;
    memory.bytes = (extent * cubemmi_size_of(memory.type) + memory.padding) * depth;
    return memory;
}

CUBEMMI_PURE cubemmi_stage_config cubemmi_expand_stage(cubemm_blueprint blueprint) {
    const cubemm_tiling tiling = blueprint.tiling;
    cubemmi_stage_config stage = CUBEMM_ZERO;
    stage.tile = cubemmi_expand_tile(blueprint);
    stage.partition = tiling.partition;
    stage.partitions = tiling.stage;
    stage.block.m = tiling.tile.m * tiling.partition.m * tiling.stage.m;
    stage.block.n = tiling.tile.n * tiling.partition.n * tiling.stage.n;
    stage.block.k = tiling.tile.k * tiling.partition.k * tiling.stage.k;
    stage.units = stage.tile.units * tiling.stage.m * tiling.stage.n;
    stage.planes = stage.units / blueprint.plane_size;
    /* Every lane of a plane-vec tile holds a partial sum of every output. */
    stage.accumulators = blueprint.flavor == CUBEMM_FLAVOR_PLANE_VEC ? tiling.partition.m * tiling.partition.n
                                                                     : stage.block.m * stage.block.n / stage.units;
    stage.lhs = cubemmi_expand_memory(stage.tile, blueprint.swapped ? blueprint.rhs : blueprint.lhs, stage.block.m,
                                      stage.block.k);
    stage.rhs = cubemmi_expand_memory(stage.tile, blueprint.swapped ? blueprint.lhs : blueprint.rhs, stage.block.n,
                                      stage.block.k);
    return stage;
}

CUBEMMI_PURE int cubemmi_accumulator_registers(cubemmi_stage_config stage) {
    return stage.accumulators * cubemmi_size_of(stage.tile.accumulator) / 4;
}

enum { CUBEMMI_MAX_ACCUMULATOR_REGISTERS = 192 };

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_stage(cubemmi_stage_config stage, cubemmi_device device) {
    const cubemmi_tile_config tile = stage.tile;
    const int row_bytes = stage.block.k * cubemmi_size_of(stage.lhs.type);
    CUBEMMI_REQUIRE(stage.partitions.k == 1, STAGE_DEPTH, stage.partitions.k, 0);
    if (tile.flavor == CUBEMM_FLAVOR_REGISTER && tile.plane_size > 1)
        CUBEMMI_REQUIRE(stage.partitions.m % CUBEMMI_LANE_ROWS == 0 &&
                            stage.partitions.n * CUBEMMI_LANE_ROWS % tile.plane_size == 0,
                        STAGE_LANES, stage.partitions.m, stage.partitions.n);
    if (stage.lhs.swizzled)
        CUBEMMI_REQUIRE(row_bytes == CUBEMMI_SWIZZLE_BYTES ||
                            (row_bytes == 64 && tile.flavor == CUBEMM_FLAVOR_MMA && tile.lhs != CUBEMM_F64),
                        STAGE_ROW_BYTES, row_bytes, 0);
    CUBEMMI_REQUIRE(tile.flavor != CUBEMM_FLAVOR_WGMMA || stage.partition.n == 1, STAGE_WARPGROUP_TILES,
                    stage.partition.n, 0);
    CUBEMMI_REQUIRE(tile.plane_size == 1 || cubemmi_accumulator_registers(stage) <= CUBEMMI_MAX_ACCUMULATOR_REGISTERS,
                    STAGE_ACCUMULATORS, cubemmi_accumulator_registers(stage), CUBEMMI_MAX_ACCUMULATOR_REGISTERS);
    return cubemmi_validate_tile(tile, device);
}

/* ======== src/config/global.h ======== */

/* The global level: one output block, from the loop over K to the epilogue. */

enum {
    CUBEMMI_STRIP_COLS = 32,
    CUBEMMI_STORE_BOX_BYTES = CUBEMMI_PLANE_ROWS * CUBEMMI_SWIZZLE_BYTES,
    CUBEMMI_BARRIER_BYTES = 512, /* set aside for a specialized ring's barriers */
    CUBEMMI_MAX_STAGES = 30,
    CUBEMMI_MAX_BOX_ROWS = 256,
    CUBEMMI_WGMMA_SHARED_BYTES = 228 * 1024, /* in a multiprocessor of every device that has the flavor */
    CUBEMMI_RESERVED_SHARED_BYTES = 1024     /* what the driver takes for each cube */
};

/* A plane writes its accumulators out through shared memory, a strip of CUBEMMI_PLANE_ROWS rows at a time. */
typedef struct cubemmi_writer_config {
    int plane_cols; /* the width of a plane's accumulators */
    int strip_cols, strip_bytes, strips;
    int plane_bytes; /* its scratch memory */
    bool transposes;
} cubemmi_writer_config;

typedef struct cubemmi_global_config {
    cubemm_algorithm algorithm;
    cubemmi_stage_config stage;
    int stages, stage_bytes, ring_bytes;
    cubemmi_writer_config writer;
} cubemmi_global_config;

CUBEMMI_PURE cubemmi_writer_config cubemmi_expand_writer(cubemm_blueprint blueprint, cubemmi_stage_config stage,
                                                         int ring_bytes) {
    const int lane_cols = blueprint.flavor == CUBEMM_FLAVOR_REGISTER ? blueprint.plane_size / CUBEMMI_LANE_ROWS : 1;
    cubemmi_writer_config writer = CUBEMM_ZERO;
    writer.plane_cols = stage.tile.size.n * stage.partition.n * cubemmi_max(lane_cols, 1);
    writer.strip_cols = cubemmi_min(writer.plane_cols, CUBEMMI_STRIP_COLS);
    writer.strip_bytes = CUBEMMI_PLANE_ROWS * writer.strip_cols * cubemmi_size_of(stage.tile.accumulator);
    writer.strips = stage.accumulators * blueprint.plane_size / (CUBEMMI_PLANE_ROWS * writer.strip_cols);
    writer.plane_bytes = writer.strip_bytes;
    writer.transposes = blueprint.swapped;
    if (blueprint.algorithm == CUBEMM_ALGORITHM_SPECIALIZED && !blueprint.swapped) {
        /* TMA stores take what the ring leaves of the cube's share of a multiprocessor: more boxes, fewer waits. */
        const int planes = stage.planes * blueprint.teams,
                  fixed = ring_bytes + CUBEMMI_BARRIER_BYTES + CUBEMMI_RESERVED_SHARED_BYTES;
        const int cubes = fixed + planes * CUBEMMI_STORE_BOX_BYTES <= CUBEMMI_WGMMA_SHARED_BYTES / 2 ? 2 : 1;
        const int boxes = (CUBEMMI_WGMMA_SHARED_BYTES / cubes - fixed) / (planes * CUBEMMI_STORE_BOX_BYTES);
        writer.plane_bytes = cubemmi_max(cubemmi_min(boxes, 4), 1) * CUBEMMI_STORE_BOX_BYTES;
    }
    return writer;
}

CUBEMMI_PURE cubemmi_global_config cubemmi_expand_global(cubemm_blueprint blueprint) {
    cubemmi_global_config global = CUBEMM_ZERO;
    global.algorithm = blueprint.algorithm;
    global.stage = cubemmi_expand_stage(blueprint);
    global.stages = blueprint.stages;
    if (global.algorithm == CUBEMM_ALGORITHM_DIRECT) return global;
    global.stage_bytes = global.stage.lhs.bytes + global.stage.rhs.bytes;
    global.ring_bytes = global.stages * global.stage_bytes;
    if (global.algorithm != CUBEMM_ALGORITHM_PACKED)
        global.writer = cubemmi_expand_writer(blueprint, global.stage, global.ring_bytes);
    return global;
}

CUBEMMI_PURE bool cubemmi_can_feed(cubemm_algorithm algorithm, cubemmi_tile_config tile) {
    const bool gpu = tile.plane_size > 1;
    switch (algorithm) {
    case CUBEMM_ALGORITHM_DIRECT:
        return tile.flavor == CUBEMM_FLAVOR_PLANE_VEC || (!gpu && tile.flavor == CUBEMM_FLAVOR_REGISTER);
    case CUBEMM_ALGORITHM_PACKED: return !gpu && tile.flavor == CUBEMM_FLAVOR_REGISTER;
    case CUBEMM_ALGORITHM_MULTISTAGE:
        return gpu && (tile.flavor == CUBEMM_FLAVOR_REGISTER || tile.flavor == CUBEMM_FLAVOR_MMA);
    case CUBEMM_ALGORITHM_SPECIALIZED: return gpu && tile.flavor == CUBEMM_FLAVOR_WGMMA;
    default: return false;
    }
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_loader(cubemm_algorithm algorithm, cubemmi_stage_memory memory,
                                                     int units) {
    const int vectors = memory.extent * memory.depth * cubemmi_size_of(memory.type) / CUBEMMI_VECTOR_BYTES;
    if (algorithm == CUBEMM_ALGORITHM_SPECIALIZED) {
        CUBEMMI_REQUIRE(memory.extent <= CUBEMMI_MAX_BOX_ROWS, GLOBAL_BOX, memory.extent, CUBEMMI_MAX_BOX_ROWS);
    } else {
        /* With powers of two, every unit's tasks lie at the same offsets from its first. */
        CUBEMMI_REQUIRE(vectors % units == 0 && (vectors & (vectors - 1)) == 0 && memory.depth >= 8, GLOBAL_LOAD_SHARE,
                        vectors, units);
    }
    return cubemmi_passes();
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_global(cubemmi_global_config global, cubemmi_device device) {
    const cubemmi_stage_config stage = global.stage;
    const bool ring =
        global.algorithm == CUBEMM_ALGORITHM_MULTISTAGE || global.algorithm == CUBEMM_ALGORITHM_SPECIALIZED;
    const cubemmi_verdict below = cubemmi_validate_stage(stage, device);
    /* A fault of the blueprint comes before anything that this device lacks. */
    if (below.broken && below.broken != CUBEMMI_RULE_FEATURE && below.broken != CUBEMMI_RULE_PLANE_SIZE) return below;
    CUBEMMI_REQUIRE(cubemmi_can_feed(global.algorithm, stage.tile), GLOBAL_FLAVOR, global.algorithm, stage.tile.flavor);
    CUBEMMI_REQUIRE(ring ? global.stages >= 2 && global.stages <= CUBEMMI_MAX_STAGES : global.stages == 1,
                    GLOBAL_STAGES, global.stages, 0);
    if (global.algorithm == CUBEMM_ALGORITHM_DIRECT && stage.tile.plane_size > 1) {
        const int depth =
            stage.tile.plane_size * CUBEMMI_VECTOR_BYTES / cubemmi_max(cubemmi_size_of(stage.lhs.type), 1);
        CUBEMMI_REQUIRE(stage.tile.size.k == depth, TILE_DEPTH, stage.tile.size.k, depth);
        CUBEMMI_REQUIRE(stage.accumulators <= stage.tile.plane_size, STAGE_ACCUMULATORS, stage.accumulators,
                        stage.tile.plane_size);
    }
    if (ring) {
        const int strip = stage.tile.flavor == CUBEMM_FLAVOR_WGMMA ? 8 : 16, cols = global.writer.plane_cols;
        CUBEMMI_REQUIRE(stage.partition.k % 2 == 0, GLOBAL_FRAGMENTS, stage.partition.k, 0);
        CUBEMMI_REQUIRE(cols == strip || cols == 16 || cols % CUBEMMI_STRIP_COLS == 0, GLOBAL_STRIP, cols,
                        CUBEMMI_STRIP_COLS);
        CUBEMMI_VALIDATE(cubemmi_validate_loader(global.algorithm, stage.lhs, stage.units));
        CUBEMMI_VALIDATE(cubemmi_validate_loader(global.algorithm, stage.rhs, stage.units));
    }
    return below;
}

/* ======== src/config/batch.h ======== */

/* The batch level: the cube, or thread, that output blocks are dealt to. */

enum { CUBEMMI_MULTIPROCESSOR_REGISTERS = 65536 };

typedef struct cubemmi_batch_config {
    cubemmi_global_config global;
    int teams;
    int load_planes; /* load-only planes, which follow the teams */
    int units;
    int team_bytes; /* of shared memory; specialized teams share one ring, and own just their writers' scratch */
    int shared_bytes;
    int residency;   /* cubes whose registers fit in a multiprocessor */
    bool persistent; /* launch only the cubes that can be resident, and let each take many blocks */
} cubemmi_batch_config;

/* An allowance that the kernel meets without spilling. */
CUBEMMI_PURE int cubemmi_unit_registers(cubemmi_global_config global) {
    const int accumulators = cubemmi_accumulator_registers(global.stage);
    if (global.algorithm == CUBEMM_ALGORITHM_SPECIALIZED) return accumulators > 32 ? 168 : 112;
    if (global.algorithm == CUBEMM_ALGORITHM_DIRECT) return 128;
    return accumulators > 32 ? 256 : 168;
}

CUBEMMI_PURE cubemmi_batch_config cubemmi_expand(cubemm_blueprint blueprint) {
    cubemmi_batch_config batch = CUBEMM_ZERO;
    batch.global = cubemmi_expand_global(blueprint);
    batch.teams = blueprint.teams;
    const cubemmi_stage_config stage = batch.global.stage;
    const int scratch_bytes = stage.planes * batch.global.writer.plane_bytes;
    if (blueprint.algorithm == CUBEMM_ALGORITHM_SPECIALIZED) {
        /* Registers change hands between whole warpgroups, so it takes one to give the teams more. */
        const bool lends =
            stage.planes * batch.teams > CUBEMMI_WARPGROUP_PLANES && cubemmi_accumulator_registers(stage) > 64;
        batch.load_planes = lends ? CUBEMMI_WARPGROUP_PLANES : 1;
        batch.team_bytes = scratch_bytes;
        batch.shared_bytes = batch.global.ring_bytes + batch.teams * scratch_bytes + CUBEMMI_BARRIER_BYTES;
        batch.persistent = true;
    } else {
        batch.team_bytes = cubemmi_max(batch.global.ring_bytes, scratch_bytes);
        batch.shared_bytes = batch.teams * batch.team_bytes;
    }
    batch.units = batch.teams * stage.units + batch.load_planes * blueprint.plane_size;
    batch.residency =
        cubemmi_max(CUBEMMI_MULTIPROCESSOR_REGISTERS / (batch.units * cubemmi_unit_registers(batch.global)), 1);
    return batch;
}

CUBEMMI_PURE bool cubemmi_can_hold_teams(cubemmi_batch_config batch) {
    const int planes = batch.global.stage.planes;
    switch (batch.global.algorithm) {
    case CUBEMM_ALGORITHM_SPECIALIZED: return planes * batch.teams <= 2 * CUBEMMI_WARPGROUP_PLANES;
    case CUBEMM_ALGORITHM_MULTISTAGE: return batch.teams == 1 || planes == 1; /* a team has no barrier of its own */
    default: return batch.teams == 1;
    }
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_batch(cubemmi_batch_config batch, cubemmi_device device) {
    CUBEMMI_REQUIRE(cubemmi_can_hold_teams(batch), BATCH_TEAMS, batch.teams, batch.global.stage.units);
    CUBEMMI_VALIDATE(cubemmi_validate_global(batch.global, device));
    CUBEMMI_REQUIRE(batch.units <= device.max_cube_units, CUBE_UNITS, batch.units, device.max_cube_units);
    CUBEMMI_REQUIRE(batch.shared_bytes <= device.max_shared_bytes, SHARED_MEMORY, batch.shared_bytes,
                    device.max_shared_bytes);
    return cubemmi_passes();
}

/* The way in: first makes sure that the blueprint can be expanded at all. */
CUBEMMI_PURE cubemmi_verdict cubemmi_validate(cubemm_blueprint blueprint, cubemmi_device device) {
    const cubemm_size tile = blueprint.tiling.tile, partition = blueprint.tiling.partition,
                      stage = blueprint.tiling.stage;
    const int64_t limit = 8192;
    const int64_t sizes[] = {tile.m,  tile.n,  tile.k,  partition.m,          partition.n,      partition.k,
                             stage.m, stage.n, stage.k, blueprint.plane_size, blueprint.stages, blueprint.teams};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        CUBEMMI_REQUIRE(sizes[i] >= 1 && sizes[i] <= limit, SIZE_RANGE, sizes[i], limit);
    for (int axis = 0; axis < 3; axis++) {
        const int64_t block = sizes[axis] * sizes[3 + axis] * sizes[6 + axis];
        CUBEMMI_REQUIRE(block <= limit, SIZE_RANGE, block, limit);
    }
    CUBEMMI_REQUIRE(cubemmi_can_multiply(blueprint.lhs, blueprint.rhs), TILE_TYPES, blueprint.lhs, blueprint.rhs);
    return cubemmi_validate_batch(cubemmi_expand(blueprint), device);
}

/* What every back end asks before it gives a problem to a kernel. */
CUBEMMI_HOST cubemmi_verdict cubemmi_validate_match(const cubemm_blueprint *blueprint, const cubemm_problem *problem) {
    CUBEMMI_REQUIRE(blueprint->lhs == problem->lhs.type && blueprint->rhs == problem->rhs.type, PROBLEM_TYPES,
                    problem->lhs.type, problem->rhs.type);
    CUBEMMI_REQUIRE(blueprint->precision <= problem->precision, PROBLEM_PRECISION, 0, 0);
    CUBEMMI_REQUIRE(!problem->batch_invariant || blueprint->algorithm != CUBEMM_ALGORITHM_DIRECT, PROBLEM_INVARIANCE, 0,
                    0);
    return cubemmi_passes();
}
#endif

#if defined(CUBEMM_IMPLEMENTATION) && !defined(CUBEMMI_IMPLEMENTATION_INCLUDED)
#define CUBEMMI_IMPLEMENTATION_INCLUDED

/* ======== src/api/half_impl.h ======== */

/* These work on the bits, so that neither the rounding mode nor -ffast-math can change a result. */

static inline uint32_t cubemmi_bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float cubemmi_float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t cubemmi_shift_to_nearest_even(uint32_t bits, uint32_t shift) {
    return (bits + (1U << (shift - 1)) - 1 + ((bits >> shift) & 1)) >> shift;
}

CUBEMM_API uint16_t cubemm_f16_from_f32(float value) {
    const uint32_t sign = (cubemmi_bits_of(value) >> 16) & 0x8000, magnitude = cubemmi_bits_of(value) & 0x7FFFFFFF;
    const uint32_t exponent = magnitude >> 23;
    if (magnitude > 0x7F800000) return (uint16_t)(sign | 0x7E00 | ((magnitude >> 13) & 0x3FF));
    if (exponent > 127 + 15) return (uint16_t)(sign | 0x7C00);
    if (exponent >= 127 - 14) return (uint16_t)(sign | cubemmi_shift_to_nearest_even(magnitude - (112U << 23), 13));
    if (exponent < 127 - 25) return (uint16_t)sign;
    return (uint16_t)(sign | cubemmi_shift_to_nearest_even((magnitude & 0x7FFFFF) | 0x800000, 126 - exponent));
}

CUBEMM_API uint16_t cubemm_bf16_from_f32(float value) {
    const uint32_t bits = cubemmi_bits_of(value);
    if ((bits & 0x7FFFFFFF) > 0x7F800000) return (uint16_t)((bits >> 16) | 0x40);
    return (uint16_t)cubemmi_shift_to_nearest_even(bits, 16);
}

CUBEMM_API float cubemm_f32_from_f16(uint16_t bits) {
    const uint32_t sign = (uint32_t)(bits & 0x8000) << 16, magnitude = bits & 0x7FFFU;
    if (magnitude >= 0x7C00) return cubemmi_float_of(sign | 0x7F800000 | (magnitude << 13));
    if (magnitude >= 0x400) return cubemmi_float_of(sign | ((magnitude << 13) + (112U << 23)));
    return cubemmi_float_of(sign | cubemmi_bits_of((float)magnitude / 16777216.0F));
}

CUBEMM_API float cubemm_f32_from_bf16(uint16_t bits) {
    return cubemmi_float_of((uint32_t)bits << 16);
}

/* ======== src/api/describe_impl.h ======== */

CUBEMM_API size_t cubemm_type_size(cubemm_type type) {
    return (size_t)cubemmi_size_of(type);
}

CUBEMM_API const char *cubemm_type_name(cubemm_type type) {
    return cubemmi_name_of(type);
}

CUBEMM_API const char *cubemm_status_name(cubemm_status status) {
    switch (status) {
    case CUBEMM_OK: return "ok";
    case CUBEMM_INVALID_ARGUMENT: return "invalid argument";
    case CUBEMM_INVALID_CONFIG: return "invalid config";
    case CUBEMM_UNAVAILABLE: return "unavailable";
    case CUBEMM_OUT_OF_MEMORY: return "out of memory";
    case CUBEMM_BACKEND_ERROR: return "back-end error";
    default: return "unknown status";
    }
}

typedef struct cubemmi_text {
    char *start;
    size_t size, length; /* the length goes on counting once the text is full */
} cubemmi_text;

static CUBEMMI_PRINTF(2) void cubemmi_append(cubemmi_text *text, const char *format, ...) {
    const size_t room = text->length < text->size ? text->size - text->length : 0;
    va_list arguments;
    va_start(arguments, format);
    text->length += (size_t)vsnprintf(room ? text->start + text->length : NULL, room, format, arguments);
    va_end(arguments);
}

static void cubemmi_describe_schedule(cubemmi_text *text, const cubemm_schedule *schedule) {
    if (schedule->cluster_m * schedule->cluster_n > 1)
        cubemmi_append(text, ", in %dx%d clusters", schedule->cluster_m, schedule->cluster_n);
    if (schedule->cluster_splits > 1) cubemmi_append(text, ", K split %d ways in a cluster", schedule->cluster_splits);
    if (schedule->workspace_splits > 1)
        cubemmi_append(text, ", K split %d ways through the workspace", schedule->workspace_splits);
    if (schedule->repack_lhs) cubemmi_append(text, ", lhs repacked");
    if (schedule->repack_rhs) cubemmi_append(text, ", rhs repacked");
}

static void cubemmi_describe_plan(cubemmi_text *text, const cubemm_plan *plan) {
    const cubemm_problem *problem = &plan->problem;
    if (problem->batches > 1) cubemmi_append(text, "%lld of ", (long long)problem->batches);
    cubemmi_append(text, "%lldx%lldx%lld%s, %s by %s into %s: %s", (long long)problem->m, (long long)problem->n,
                   (long long)problem->k, problem->transposed ? " (transposed)" : "",
                   cubemmi_name_of(problem->lhs.type), cubemmi_name_of(problem->rhs.type),
                   cubemmi_name_of(problem->out.type), plan->kernel ? plan->kernel->name : "nothing to multiply");
    if (plan->backend == CUBEMM_BACKEND_CPU)
        cubemmi_append(text, " on %d thread%s", plan->threads, plan->threads == 1 ? "" : "s");
    else
        cubemmi_append(text, " on GPU %d", plan->device);
    cubemmi_describe_schedule(text, &plan->schedule);
    if (plan->workspace_size)
        cubemmi_append(text, ", %llu bytes of workspace", (unsigned long long)plan->workspace_size);
    if (plan->advice) cubemmi_append(text, "; %s", plan->advice);
}

CUBEMM_API int cubemm_plan_describe(const cubemm_plan *plan, char *text, size_t size) {
    cubemmi_text result = CUBEMM_ZERO;
    result.start = text;
    result.size = text ? size : 0;
    if (plan && plan->backend)
        cubemmi_describe_plan(&result, plan);
    else
        cubemmi_append(&result, "no plan");
    return (int)result.length;
}
#endif

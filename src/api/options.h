#pragma once

#include "api/epilogue.h"
#include "api/groups.h"
#include "api/schedule.h"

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
    char message[1024]; /* the rule that was broken, and the numbers that broke it; empty after a success */
} cubemm_error;

typedef struct cubemm_pool cubemm_pool;     /* threads that wait for calls */
typedef struct cubemm_packed cubemm_packed; /* an rhs that is ready to be multiplied */

/* Calls task(argument, index) once for each index below count, on any threads and in any order, and returns once all
 * have. Tasks never wait for each other. */
typedef void cubemm_task(void *argument, int index);
typedef void cubemm_parallel_for(void *context, cubemm_task *task, void *argument, int count);

/* NULL and all zeros both mean the defaults. */
typedef struct cubemm_options {
    cubemm_error *error; /* receives the message, unless NULL */

    /* What is computed. */
    cubemm_tensor bias; /* broadcast to out's shape, of any type that out may have; in one call, NULL data is none */
    cubemm_activation activation;
    double activation_parameter; /* rounded to the accumulator's type */
    cubemm_aux_role aux_role;
    cubemm_tensor aux; /* of any type that the output may have; as an input it is broadcast, and may be exactly out */
    cubemm_groups groups;
    cubemm_precision precision;
    bool batch_invariant;                /* sum K in an order that does not depend on M or the batch size */
    const void *lhs_scales, *rhs_scales; /* the data of the operands' scales, which a plan does not hold */

    /* Scratch memory for one call at a time; it needs no zeroing. A GPU call is faster with it on some shapes, and a
     * CPU call allocates what it lacks. To learn how much a call can use, plan it with a size of SIZE_MAX. */
    void *workspace;
    size_t workspace_size;
    const cubemm_kernel *kernel; /* forces one of the back end's kernels */

    /* For the CPU. */
    int threads;       /* the most to use; 0 is as many as this process has CPUs */
    cubemm_pool *pool; /* runs on these threads, and starts none */
    int workers;       /* how many threads of your own will run it, by parallel_for or cubemm_run_worker */
    cubemm_parallel_for *parallel_for; /* runs each phase, and gets the context below */
    void *parallel_context;
    const cubemm_packed *packed_rhs; /* stands for rhs's data */
    void *allocator_context;         /* passed to CUBEMM_MALLOC and CUBEMM_FREE */

    /* For a GPU. */
    void *stream;
    const char *tuning;                /* a saved plan.tuning; if it does not apply, the plan's advice says why */
    const char *strategy;              /* chooses among the kernels of this strategy, such as "double_tma_mma" */
    const cubemm_blueprint *blueprint; /* forces the kernel that was compiled from this */
    const cubemm_schedule *schedule;   /* of a forced kernel; a count of 0 means 1, and a band of 0 is chosen for you */
    int multiprocessors;               /* the most to use, which leaves the rest to other streams; 0 is all */
    bool no_dependent_launch;          /* a kernel never starts early, so a captured graph has only ordinary edges */

    const void *lhs_zero_points, *rhs_zero_points; /* the data of the operands' zero points, as for their scales */
    double alpha_imag, beta_imag;                  /* the imaginary parts of alpha and beta, for complex types */
    cubemm_triangle triangle;
} cubemm_options;

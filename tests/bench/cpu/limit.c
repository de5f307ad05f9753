#include "limit.h"
#include <string.h>

enum { LINE_BYTES = 64, READ_STREAMS = 6, READ_AHEAD_BYTES = 512, CHAINS = 12 };

/* Several runs at once, with prefetches, are the fastest way found to read memory. */
static void read_memory(const char *data, int64_t bytes) {
    const int64_t part = bytes / READ_STREAMS;
    uint64_t sum = 0;
    for (int64_t at = 0; at + LINE_BYTES <= part; at += LINE_BYTES) {
#pragma GCC unroll 6
        for (int i = 0; i < READ_STREAMS; i++) {
            uint64_t word;
            memcpy(&word, data + i * part + at, sizeof word);
            __builtin_prefetch((const void *)((uintptr_t)(data + i * part + at) + READ_AHEAD_BYTES));
            sum += word;
        }
    }
    __asm__ volatile("" : : "r"(sum));
}

/* Each round is one instruction for each of CHAINS independent sums. f64 takes as long as f32 on the same bytes. */
#define EACH_CHAIN(instruction) ".irp i,0,1,2,3,4,5,6,7,8,9,10,11\n" instruction "\n.endr\n"
#if defined(__x86_64__)
#define MULTIPLY_ADDS(width)                                                                                          \
    __asm__ volatile("vzeroall\n1:\n" EACH_CHAIN("vfmadd231ps %%" width "14, %%" width "15, %%" width                 \
                                                 "\\i") "dec %0\njg 1b\nvzeroupper"                                   \
                     : "+r"(rounds)                                                                                   \
                     :                                                                                                \
                     : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", \
                       "xmm11", "xmm12", "xmm13", "xmm14", "xmm15")

static int vector_bytes(void) {
    return __builtin_cpu_supports("avx512f") ? 64 : __builtin_cpu_supports("fma") ? 32 : 0;
}

static void multiply_add(int64_t rounds) {
    if (vector_bytes() == 64)
        MULTIPLY_ADDS("zmm");
    else
        MULTIPLY_ADDS("ymm");
}
#else
static int vector_bytes(void) {
    return 0;
}

static void multiply_add(int64_t rounds) {
    (void)rounds;
}
#endif

static bool is_bound_by_memory(const bench_work *work) {
    const bench_shape *const shape = &work->shape;
    return shape->m == 1 && shape->traits & TRAIT_COLD_WEIGHTS && !has_arrays(work);
}

bool has_limit(const bench_work *work) {
    return work->shape.traits & TRAIT_GELU || is_bound_by_memory(work) || vector_bytes() > 0;
}

static void multiply_without_epilogue(const bench_run *run) {
    bench_call call = call_of(run->work);
    call.options.threads = 1;
    call.options.bias.data = NULL;
    call.options.activation = CUBEMM_ACTIVATION_NONE;
    for (int64_t launch = 0; launch < run->launches; launch++) {
        aim_call(&call, launch_pointers(run->work, launch));
        if (cubemm_gemm(1, call.lhs, call.rhs, call.beta, call.out, &call.options)) die("the plain product failed");
    }
}

void run_limit(const bench_run *run) {
    const bench_shape *const shape = &run->work->shape;
    const int64_t lanes = vector_bytes() / (shape->type == CUBEMM_F64 ? 8 : 4);
    if (shape->traits & TRAIT_GELU) {
        multiply_without_epilogue(run);
    } else if (is_bound_by_memory(run->work)) {
        for (int64_t launch = 0; launch < run->launches; launch++)
            read_memory(launch_pointers(run->work, launch).rhs, run->work->rhs.copy_bytes);
    } else if (lanes) {
        multiply_add(run->launches * shape->batch * shape->m * shape->n * shape->k / (CHAINS * lanes));
    }
}

/* What a vendor layer defines. Only it may name its compiler, instructions and runtime, and only a root includes it.
 * It starts with these macros, and then includes this file:
 *
 *     CUBEMMI_DEVICE                      a device function that is always inlined
 *     CUBEMMI_KERNEL(units, residency)    a kernel, of which so many cubes must fit in a multiprocessor
 *     CUBEMMI_PARAMETER, _ADDRESS_OF      a kernel's one parameter, and its address without a copy
 *     CUBEMMI_CONSTANT, _STATIC_ASSERT    a value that the compiler must work out, and a check of one
 *     CUBEMMI_UNROLL, _ROLLED             before a loop: unroll it wholly, or not at all
 *     CUBEMMI_TARGET, _TARGET_PLANE_SIZE  what this pass of the compiler is for
 *
 * Every vendor defines the functions below. The rest is in these files, of which CUDA's explain each name:
 *
 *     target.h         in plain C: a row's usual plane size, each target's features, and how its names are spelled
 *     runtime.h        cubemmi_gpu, _query_gpu, _check, _advice and _launch; with TMA, _encode_map; then runtime.inc
 *     timing.h         cubemmi_idle, a kernel that lets time pass; then timing.inc
 *     mma.h, cmma.h    a plane's tensor cores
 *     wgmma.h          a warpgroup's, and CUBEMMI_WGMMA_<inputs> for each row's instruction
 *     barrier.h        barriers in shared memory
 *     tma.h            cubemmi_tensor_map, its copy engine, and clusters
 *
 * A row is compiled empty if the target lacks one of its features. So what a vendor lacks of the last four need only
 * have a name, as in hip/vendor/absent.h.
 */
#pragma once

#include "base/bits.h"
#include "gpu/config/loader.h"

typedef uint32_t cubemmi_shared; /* an address in shared memory */

typedef struct cubemmi_vector {
    uint32_t words[CUBEMMI_VECTOR_BYTES / 4];
} cubemmi_vector;

/* Everything that is spelled into the instructions. */
typedef struct cubemmi_cmma_form {
    cubemm_type type; /* of both inputs; f32 stands for tf32 */
    int m;            /* 16, 32 or 8, for 16x16, 32x8 or 8x32 */
    bool lhs_k_major, rhs_k_major;
} cubemmi_cmma_form;

typedef struct cubemmi_wgmma_operands {
    float *f32;
    uint32_t *i32; /* the sums: whichever suits the inputs */
    uint64_t lhs, rhs;
    bool accumulates, lhs_k_major, rhs_k_major; /* constants */
} cubemmi_wgmma_operands;

/* Starts the four instructions that cover a stage's 128 bytes of K; only the first may overwrite the sums. The width
 * and the types are spelled into them, so each kernel defines one of these and hands it down. */
typedef void (*cubemmi_wgmma)(cubemmi_wgmma_operands operands);

/* A box's first element. */
typedef struct cubemmi_box {
    const struct cubemmi_tensor_map *map;
    int inner, outer, batch[CUBEMMI_TMA_BATCH_RANK];
} cubemmi_box;

CUBEMMI_DEVICE int cubemmi_unit(void);
CUBEMMI_DEVICE int cubemmi_lane(void);
CUBEMMI_DEVICE int cubemmi_plane(void); /* which the compiler knows to be the same in every lane */
CUBEMMI_DEVICE cubemmi_cubes cubemmi_place_in_grid(void);
/* Without clusters. A grid that is too long for one axis is folded, and may then have a few cubes to spare. */
CUBEMMI_DEVICE int64_t cubemmi_cube(void);
/* A grid that is not folded is a line of clusters, which are lines of cubes. */
CUBEMMI_DEVICE int cubemmi_cluster(void);
CUBEMMI_DEVICE int cubemmi_cluster_count(void);
CUBEMMI_DEVICE int cubemmi_rank_in_cluster(void);

CUBEMMI_DEVICE void cubemmi_sync_plane(void);
CUBEMMI_DEVICE void cubemmi_sync_cube(void);
CUBEMMI_DEVICE uint32_t cubemmi_exchange(uint32_t word, int lane_mask); /* with the lane that differs in these bits */
CUBEMMI_DEVICE uint32_t cubemmi_word_of_lane(uint32_t word, int lane);

/* A kernel may start before the one ahead in its stream has ended, and must not touch global memory before the first of
 * these. Once some unit of every cube has called the second, the next kernel may start. */
CUBEMMI_DEVICE void cubemmi_await_earlier_kernels(void);
CUBEMMI_DEVICE void cubemmi_admit_next_kernel(void);
CUBEMMI_DEVICE void cubemmi_prefetch(const char *address);      /* into L2, which is harmless before that wait */
CUBEMMI_DEVICE void cubemmi_prefetch_near(const char *address); /* into the multiprocessor's cache, so only after */

/* Accesses move 1, 2, 4, 8 or 16 bytes. Less than a word is the word's low bits, and a load clears the rest. */
CUBEMMI_DEVICE cubemmi_shared cubemmi_shared_memory(void);
CUBEMMI_DEVICE char *cubemmi_pointer_to(cubemmi_shared address); /* for reads that the compiler may merge */
CUBEMMI_DEVICE void cubemmi_load_shared(uint32_t *words, cubemmi_shared from, int bytes);
CUBEMMI_DEVICE void cubemmi_load_floats(float *values, cubemmi_shared from); /* a vector of them */
CUBEMMI_DEVICE void cubemmi_store_shared(cubemmi_shared to, const uint32_t *words, int bytes);
CUBEMMI_DEVICE cubemmi_vector cubemmi_load_global(const char *from, int bytes, bool valid); /* or else zeros */
CUBEMMI_DEVICE uint32_t cubemmi_load_word(const char *from);                                /* likewise, with no test */
CUBEMMI_DEVICE void cubemmi_store_global(char *to, cubemmi_vector v, int bytes);            /* at least 2 */
/* Starts a copy of 4, 8 or 16 bytes, of which the first `valid` are read and the rest are zeros. It may happen at once.
 * The wait lasts until at most `pending` of this unit's committed groups are in flight. */
CUBEMMI_DEVICE void cubemmi_copy_async(cubemmi_shared to, const char *from, int bytes, int valid);
CUBEMMI_DEVICE void cubemmi_commit_copies(void);
CUBEMMI_DEVICE void cubemmi_await_copies(int pending);

CUBEMMI_DEVICE void cubemmi_pin_i32(uint32_t *word); /* hides its value from the compiler */
/* nvcc takes a float that is only copied for an integer, and would then convert an array of sums at every use. */
CUBEMMI_DEVICE float cubemmi_copy_f32(float value);
CUBEMMI_DEVICE float cubemmi_f32_of_word(uint32_t word);
CUBEMMI_DEVICE uint32_t cubemmi_word_of_f32(float value);
CUBEMMI_DEVICE double cubemmi_f64_of_words(const uint32_t *words);
CUBEMMI_DEVICE uint32_t cubemmi_word_of_f64(double value, int index);
CUBEMMI_DEVICE float cubemmi_widen_half(uint32_t word, int index, cubemm_type type); /* its low (0) or high (1) half */
CUBEMMI_DEVICE uint32_t cubemmi_narrow_pair(float low, float high, cubemm_type type);
/* Each of the selectors' low four nibbles picks one of the 8 bytes. To look up, the bytes must be below 128, and a
 * selector may then be 8 or more, which gives 0. */
CUBEMMI_DEVICE uint32_t cubemmi_permute(uint32_t low, uint32_t high, uint32_t selectors);
CUBEMMI_DEVICE uint32_t cubemmi_look_up_bytes(uint32_t low, uint32_t high, uint32_t selectors);
CUBEMMI_DEVICE uint32_t cubemmi_merge_bits(uint32_t mask, uint32_t chosen, uint32_t other);
CUBEMMI_DEVICE uint32_t cubemmi_dot_bytes(uint32_t a, uint32_t b, uint32_t sum); /* of four signed bytes each */
CUBEMMI_DEVICE uint64_t cubemmi_mul_high(uint64_t a, uint64_t b);
/* These five round once, whatever the compiler may fuse elsewhere. */
CUBEMMI_DEVICE float cubemmi_mul_f32(float a, float b);
CUBEMMI_DEVICE double cubemmi_mul_f64(double a, double b);
CUBEMMI_DEVICE float cubemmi_fma_f32(float a, float b, float c);
CUBEMMI_DEVICE float cubemmi_fma_word(uint32_t a, float b, float c); /* of the float with those bits */
CUBEMMI_DEVICE double cubemmi_fma_f64(double a, double b, double c);
CUBEMMI_DEVICE float cubemmi_positive_part(float x); /* or else +0, but NaN stays NaN */
/* These two are good to about a unit in the last place, and may flush subnormals. */
CUBEMMI_DEVICE float cubemmi_quick_exp2(float x);
CUBEMMI_DEVICE float cubemmi_quick_inverse(float x);

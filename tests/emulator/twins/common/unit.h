/* What both vendors' unit.h offer; src/gpu/vendor.h says what each function does. */

#include "../../machine/copy.h"
#include "../../machine/memory.h"
#include "../../machine/product.h"
#include <math.h>

/* Forcing every body inline would make the build several times longer. */
#define CUBEMMI_DEVICE static inline CUBEMMI_MAYBE_UNUSED
#define CUBEMMI_KERNEL(units, residency) void
#define CUBEMMI_PARAMETER const
#define CUBEMMI_ADDRESS_OF(parameter) (&(parameter))
#define CUBEMMI_CONSTANT const
#define CUBEMMI_UNROLL
#define CUBEMMI_ROLLED
#define CUBEMMI_TARGET (emulator.device.target)

#include "gpu/vendor.h"

CUBEMMI_DEVICE int cubemmi_unit(void) {
    return emulator.self->index;
}
CUBEMMI_DEVICE int cubemmi_lane(void) {
    return emulator.self->lane;
}
CUBEMMI_DEVICE int cubemmi_plane(void) {
    return (int)emulator_shuffle((uint32_t)emulator.self->plane->index, 0);
}

CUBEMMI_DEVICE int64_t cubemmi_cube(void) {
    return emulator.self->cube->place[2] * emulator.launch.cubes[0] + emulator.self->cube->place[0];
}
CUBEMMI_DEVICE cubemmi_cubes cubemmi_place_in_grid(void) {
    const int64_t *const place = emulator.self->cube->place;
    return (cubemmi_cubes){place[0], place[1], place[2]};
}
CUBEMMI_DEVICE int cubemmi_cluster(void) {
    return (int)emulator.self->cube->place[0];
}
CUBEMMI_DEVICE int cubemmi_cluster_count(void) {
    return (int)emulator.launch.cubes[0];
}
CUBEMMI_DEVICE int cubemmi_rank_in_cluster(void) {
    return (int)emulator.self->cube->place[1];
}

CUBEMMI_DEVICE void cubemmi_sync_plane(void) {
    emulator_sync_plane();
}
CUBEMMI_DEVICE void cubemmi_sync_cube(void) {
    emulator_sync_barrier(0, 0);
}
CUBEMMI_DEVICE void cubemmi_sync_units(int units) {
    emulator_sync_barrier(1, units);
}

CUBEMMI_DEVICE uint32_t cubemmi_exchange(uint32_t word, int lane_mask) {
    return emulator_shuffle(word, cubemmi_lane() ^ lane_mask);
}
CUBEMMI_DEVICE uint32_t cubemmi_word_of_lane(uint32_t word, int lane) {
    return emulator_shuffle(word, lane);
}

CUBEMMI_DEVICE void cubemmi_await_earlier_kernels(void) {
    emulator.self->cube->follows_earlier_kernels = true;
}
CUBEMMI_DEVICE void cubemmi_admit_next_kernel(void) {}

CUBEMMI_DEVICE void cubemmi_prefetch(const char *address) {
    (void)address;
}
CUBEMMI_DEVICE void cubemmi_prefetch_near(const char *address) {
    emulator_check_global(address, 0, 1, "prefetches");
}

CUBEMMI_DEVICE cubemmi_shared cubemmi_shared_memory(void) {
    return emulator.self->shared_start;
}

CUBEMMI_DEVICE char *cubemmi_pointer_to(cubemmi_shared address) {
    return (char *)emulator_shared_at(address, 1, 1, "points to");
}

/* Each width has its own copy, which is then one instruction. If inlined, gcc would warn of widths that never occur. */
static CUBEMMI_MAYBE_UNUSED __attribute__((noinline)) void emulator_move(void *to, const void *from, int bytes,
                                                                         int narrowest) {
    if (bytes == 16)
        memcpy(to, from, 16);
    else if (bytes == 8)
        memcpy(to, from, 8);
    else if (bytes == 4)
        memcpy(to, from, 4);
    else if (bytes == 2 && narrowest <= 2)
        memcpy(to, from, 2);
    else if (bytes == 1 && narrowest == 1)
        memcpy(to, from, 1);
    else
        emulator_fault(emulator.self, "moves %d bytes, for which the vendor layer has no instruction", bytes);
}

CUBEMMI_DEVICE void cubemmi_load_shared(uint32_t *words, cubemmi_shared from, int bytes) {
    if (bytes < 4) words[0] = 0;
    emulator_move(words, emulator_shared_at(from, bytes, bytes, "reads"), bytes, 1);
}

CUBEMMI_DEVICE void cubemmi_load_floats(float *values, cubemmi_shared from) {
    uint32_t words[4];
    cubemmi_load_shared(words, from, sizeof words);
    CUBEMMI_COPY_BITS(values, words, sizeof words);
}

CUBEMMI_DEVICE void cubemmi_store_shared(cubemmi_shared to, const uint32_t *words, int bytes) {
    emulator_move(emulator_shared_at(to, bytes, bytes, "writes"), words, bytes, 1);
}

CUBEMMI_DEVICE cubemmi_vector cubemmi_load_global(const char *from, int bytes, bool valid) {
    cubemmi_vector v = CUBEMM_ZERO;
    if (!valid) return v;
    emulator_check_global(from, (size_t)bytes, bytes, "reads");
    emulator_move(v.words, from, bytes, 1);
    return v;
}

CUBEMMI_DEVICE uint32_t cubemmi_load_word(const char *from) {
    return cubemmi_load_global(from, 4, true).words[0];
}
CUBEMMI_DEVICE void cubemmi_store_global(char *to, cubemmi_vector v, int bytes) {
    emulator_check_global(to, (size_t)bytes, bytes, "writes");
    emulator_move(to, v.words, bytes, 2);
}

CUBEMMI_DEVICE void cubemmi_copy_async(cubemmi_shared to, const char *from, int bytes, int valid) {
    if (bytes == 16 ? valid < 0 || valid > bytes : (bytes != 4 && bytes != 8) || (valid != 0 && valid != bytes))
        emulator_fault(emulator.self, "asks to copy %d of %d bytes", valid, bytes);
    if (CUBEMMI_TARGET >= 80) {
        emulator_copy_async(to, from, bytes, valid);
        return;
    }
    cubemmi_vector v = cubemmi_load_global(from, bytes, valid == bytes);
    if (valid % bytes) {
        emulator_check_global(from, (size_t)valid, 1, "reads");
        memcpy(v.words, from, (size_t)valid);
    }
    cubemmi_store_shared(to, v.words, bytes);
}

CUBEMMI_DEVICE void cubemmi_commit_copies(void) {
    emulator_commit_copies();
}
CUBEMMI_DEVICE void cubemmi_await_copies(int pending) {
    if (pending >= 0) emulator_await_copies(cubemmi_min(pending, 3));
}

CUBEMMI_DEVICE void cubemmi_pin_i32(uint32_t *word) {
    (void)word;
}

CUBEMMI_DEVICE float cubemmi_copy_f32(float value) {
    return value;
}

CUBEMMI_DEVICE float cubemmi_f32_of_word(uint32_t word) {
    float value;
    memcpy(&value, &word, sizeof value);
    return value;
}
CUBEMMI_DEVICE uint32_t cubemmi_word_of_f32(float value) {
    uint32_t word;
    memcpy(&word, &value, sizeof word);
    return word;
}
CUBEMMI_DEVICE double cubemmi_f64_of_words(const uint32_t *words) {
    double value;
    memcpy(&value, words, sizeof value);
    return value;
}
CUBEMMI_DEVICE uint32_t cubemmi_word_of_f64(double value, int index) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (uint32_t)(index ? bits >> 32 : bits);
}

CUBEMMI_DEVICE float cubemmi_mul_f32(float a, float b) {
    return a * b;
}
CUBEMMI_DEVICE double cubemmi_mul_f64(double a, double b) {
    return a * b;
}
CUBEMMI_DEVICE float cubemmi_fma_f32(float a, float b, float c) {
    return fmaf(a, b, c);
}
CUBEMMI_DEVICE float cubemmi_fma_word(uint32_t a, float b, float c) {
    return cubemmi_fma_f32(cubemmi_f32_of_word(a), b, c);
}
CUBEMMI_DEVICE double cubemmi_fma_f64(double a, double b, double c) {
    return fma(a, b, c);
}
CUBEMMI_DEVICE float cubemmi_positive_part(float x) {
    return x <= 0 ? 0 : x;
}
CUBEMMI_DEVICE float cubemmi_quick_exp2(float x) {
    return exp2f(x);
}
CUBEMMI_DEVICE float cubemmi_quick_inverse(float x) {
    return 1 / x;
}

CUBEMMI_DEVICE uint32_t cubemmi_look_up_bytes(uint32_t low, uint32_t high, uint32_t selectors) {
    const uint64_t table = low | (uint64_t)high << 32;
    uint32_t bytes = 0;
    for (int i = 0; i < 4; i++, selectors >>= 4) {
        const uint32_t byte = table >> (selectors & 7) * 8 & 255;
        if (selectors & 8 && byte >= 128)
            emulator_fault(emulator.self, "skips a byte of %u, on which vendors differ", byte);
        bytes |= (selectors & 8 ? 0 : byte) << 8 * i;
    }
    return bytes;
}

CUBEMMI_DEVICE uint32_t cubemmi_permute(uint32_t low, uint32_t high, uint32_t selectors) {
    if (selectors & 0x8888) emulator_fault(emulator.self, "permutes by %#x", selectors);
    return cubemmi_look_up_bytes(low, high, selectors);
}

CUBEMMI_DEVICE uint32_t cubemmi_merge_bits(uint32_t mask, uint32_t chosen, uint32_t other) {
    return (chosen & mask) | (other & ~mask);
}

CUBEMMI_DEVICE uint32_t cubemmi_dot_bytes(uint32_t a, uint32_t b, uint32_t sum) {
    for (int shift = 0; shift < 32; shift += 8) sum += (uint32_t)((int8_t)(a >> shift) * (int8_t)(b >> shift));
    return sum;
}

CUBEMMI_DEVICE uint64_t cubemmi_mul_high(uint64_t a, uint64_t b) {
    __extension__ typedef unsigned __int128 wide;
    return (uint64_t)((wide)a * b >> 64);
}

CUBEMMI_DEVICE float cubemmi_widen_half(uint32_t word, int index, cubemm_type type) {
    const uint32_t half = index ? word >> 16 : word & 0xFFFF;
    return type == CUBEMM_BF16 ? cubemmi_f32_of_word(half << 16) : cubemm_f32_from_f16((uint16_t)half);
}

CUBEMMI_DEVICE uint32_t cubemmi_narrow_half(float value, cubemm_type type) {
    if (isnan(value)) return 0x7FFF;
    return type == CUBEMM_BF16 ? cubemm_bf16_from_f32(value) : cubemm_f16_from_f32(value);
}

CUBEMMI_DEVICE uint32_t cubemmi_narrow_pair(float low, float high, cubemm_type type) {
    return cubemmi_narrow_half(low, type) | cubemmi_narrow_half(high, type) << 16;
}

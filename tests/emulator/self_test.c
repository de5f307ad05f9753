/* Shows that the emulator catches what it claims to. Each tiny kernel moves `in` to `out` by some roundabout way, and
 * has a flaw that can be switched on. Without the flaw it must be right under every seed. */
#define CUBEMMI_INTERNALS
#include "cubemm_cuda.h"
#include "twins/cuda/vendor/unit.h"
#include "twins/cuda/vendor/wgmma.h"
#include "twins/cuda/vendor/barrier.h"
#include "twins/cuda/vendor/tma.h"
#include "machine/matrix_core.h"
#include "tests/conformance/report.h"
#include <stdlib.h>

enum { UNITS = 128, WORD = 4, BYTES = UNITS * WORD, SHARED_BYTES = 16 * 1024, BARRIER = SHARED_BYTES - 16, SEEDS = 32 };

static char *in, *out; /* a word for each unit */
static emulated_map in_map, out_map;

static uint32_t word_at(const char *memory, int index) {
    return cubemmi_load_global(memory + WORD * index, WORD, true).words[0];
}

static void output(int index, uint32_t word) {
    cubemmi_store_global(out + WORD * index, (cubemmi_vector){{word}}, WORD);
}

static cubemmi_shared slot(int index) {
    return cubemmi_shared_memory() + (uint32_t)(WORD * index);
}

static cubemmi_shared barrier(void) {
    return cubemmi_shared_memory() + BARRIER;
}

static void put(int index, uint32_t word) {
    cubemmi_store_shared(slot(index), &word, WORD);
}

static uint32_t get(int index) {
    uint32_t word;
    cubemmi_load_shared(&word, slot(index), WORD);
    return word;
}

static void start_barrier(int arrivals) {
    if (cubemmi_unit() == 0) cubemmi_init_barrier(barrier(), arrivals);
    cubemmi_sync_cube();
}

static void cube_barrier(int unit, bool flawed) {
    put(unit, word_at(in, unit));
    if (!flawed) cubemmi_sync_cube();
    output(unit ^ 32, get(unit ^ 32));
}

static void barrier_before_reuse(int unit, bool flawed) {
    put(unit, word_at(in, unit));
    cubemmi_sync_cube();
    output(unit ^ 32, get(unit ^ 32));
    if (!flawed) cubemmi_sync_cube();
    put(unit, 0);
}

static void plane_sync(int unit, bool flawed) {
    put(unit, word_at(in, unit));
    if (!flawed) cubemmi_sync_plane();
    output(unit ^ 1, get(unit ^ 1));
}

static void named_barrier(int unit, bool flawed) {
    put(unit, word_at(in, unit));
    cubemmi_sync_units(flawed ? UNITS + 64 : UNITS);
    output(unit ^ 64, get(unit ^ 64));
}

static void divergence(int unit, bool flawed) {
    if (flawed && unit == 5) cubemmi_sync_plane();
    output(unit ^ 3, cubemmi_exchange(word_at(in, unit), 3));
}

static void early_exit(int unit, bool flawed) {
    if (flawed && unit == 5) return;
    output(unit ^ 7, cubemmi_word_of_lane(word_at(in, unit), cubemmi_lane() ^ 7));
}

static void fresh_shared(int unit, bool flawed) {
    if (!flawed) put(unit, 0);
    output(unit, word_at(in, unit) | get(unit));
}

static void shared_overrun(int unit, bool flawed) {
    const int index = SHARED_BYTES / WORD - UNITS + unit + flawed;
    put(index, word_at(in, unit));
    output(unit, get(index));
}

static void shared_alignment(int unit, bool flawed) {
    const uint32_t words[2] = {word_at(in, unit), 0};
    cubemmi_store_shared(slot(2 * unit + flawed), words, 2 * WORD);
    output(unit, get(2 * unit + flawed));
}

static void global_overrun(int unit, bool flawed) {
    cubemmi_load_global(in + WORD * (unit + 1), WORD, flawed || unit + 1 < UNITS);
    output(unit, word_at(in, unit));
}

static void global_alignment(int unit, bool flawed) {
    cubemmi_load_global(in + (flawed ? 8 : 16), 16, true);
    output(unit, word_at(in, unit));
}

static void earlier_kernels(int unit, bool flawed) {
    if (!flawed) cubemmi_await_earlier_kernels();
    output(unit, word_at(in, unit));
}

static void copy_wait(int unit, bool flawed) {
    put(unit, word_at(in, unit)); /* even the right value does not survive the start of a copy */
    cubemmi_copy_async(slot(unit), in + WORD * unit, WORD, WORD);
    cubemmi_commit_copies();
    cubemmi_commit_copies();
    cubemmi_await_copies(flawed ? 2 : 1);
    output(unit, get(unit));
}

static void copy_arrival(int unit, bool flawed) {
    start_barrier(UNITS);
    cubemmi_copy_async(slot(unit), in + WORD * unit, WORD, WORD);
    if (flawed)
        cubemmi_arrive(barrier());
    else
        cubemmi_arrive_after_copies(barrier());
    cubemmi_await_phase(barrier(), 0);
    output(unit ^ 32, get(unit ^ 32));
}

static void barrier_start(int unit, bool flawed) {
    if (unit == 0) cubemmi_init_barrier(barrier(), UNITS);
    if (!flawed) cubemmi_sync_cube();
    cubemmi_arrive(barrier());
    cubemmi_await_phase(barrier(), 0);
    output(unit, word_at(in, unit));
}

/* The box is four rows of 128 bytes, whose vectors are swizzled by the row. */
static int swizzled(int index) {
    return index ^ index / 32 * 4;
}

static void load_by_tma(int unit, const emulated_map *map, int expected_bytes, int parity) {
    start_barrier(1);
    if (unit == 0) {
        cubemmi_arrive_expecting(barrier(), expected_bytes);
        cubemmi_load_box(slot(0), (cubemmi_box){.map = map}, barrier());
    }
    cubemmi_await_phase(barrier(), parity);
    output(unit, get(swizzled(unit)));
    cubemmi_await_phase(barrier(), 0);
}

static void tma_parity(int unit, bool flawed) {
    load_by_tma(unit, &in_map, BYTES, flawed);
}

static void tma_bytes(int unit, bool flawed) {
    load_by_tma(unit, &in_map, flawed ? BYTES + 16 : BYTES, 0);
}

static void tma_map(int unit, bool flawed) {
    emulated_map map = in_map;
    map.byte_strides[0] += flawed ? 8 : 0;
    load_by_tma(unit, &map, BYTES, 0);
}

static void store_by_tma(int unit, bool syncs, bool waits) {
    put(swizzled(unit), word_at(in, unit));
    cubemmi_yield_to_tma();
    if (syncs) cubemmi_sync_cube();
    if (unit == 0) cubemmi_store_box((cubemmi_box){.map = &out_map}, slot(0));
    if (!syncs) cubemmi_sync_cube();
    if (waits) cubemmi_await_stores(0);
    cubemmi_sync_cube();
    put(unit, 0);
    cubemmi_await_stores(0);
}

static void store_too_soon(int unit, bool flawed) {
    store_by_tma(unit, !flawed, true);
}

static void store_wait(int unit, bool flawed) {
    store_by_tma(unit, true, !flawed);
}

static void read_neighbour(int unit, bool syncs_before, bool syncs_after) {
    uint32_t words[4] = {0};
    put(unit, word_at(in, unit));
    if (syncs_before) cubemmi_sync_cluster();
    if (cubemmi_rank_in_cluster() == 0) {
        cubemmi_load_from_cube(words, slot(unit / 4 * 4), 1);
        output(unit, words[unit % 4]);
    }
    if (syncs_after) cubemmi_meet_cluster();
}

static void cluster_barrier(int unit, bool flawed) {
    read_neighbour(unit, !flawed, true);
}

static void cluster_exit(int unit, bool flawed) {
    read_neighbour(unit, true, !flawed);
}

enum { STAGE_WORDS = 64 * 128 / WORD, BF16_ONES = 0x3F803F80 };

/* Ones times ones, over 64 of K. */
static void multiply_ones(int unit, bool waits_to_read, bool waits_to_reuse) {
    float sums[4] = {64, 64, 64, 64};
    const uint64_t ones = cubemmi_wgmma_descriptor(slot(0), 16);
    for (int i = unit; i < STAGE_WORDS; i += UNITS) put(i, BF16_ONES);
    cubemmi_yield_to_tma();
    cubemmi_sync_cube();
    cubemmi_begin_wgmmas();
    emulator_wgmma_of(
        (cubemmi_wgmma_operands){.f32 = sums, .lhs = ones, .rhs = ones, .lhs_k_major = true, .rhs_k_major = true},
        CUBEMM_BF16, CUBEMM_BF16, 8);
    cubemmi_commit_wgmmas();
    cubemmi_await_earlier_wgmmas();
    const float early = sums[3];
    if (waits_to_reuse) cubemmi_await_all_wgmmas();
    cubemmi_sync_cube();
    for (int i = unit; i < STAGE_WORDS; i += UNITS) put(i, 0);
    cubemmi_await_all_wgmmas();
    output(unit, (waits_to_read ? sums[3] : early) == 64 ? word_at(in, unit) : 0);
}

static void wgmma_sums(int unit, bool flawed) {
    multiply_ones(unit, !flawed, true);
}

static void wgmma_stage(int unit, bool flawed) {
    multiply_ones(unit, true, !flawed);
}

static void missing_instruction(int unit, bool flawed) {
    if (flawed) cubemmi_elect();
    output(unit, word_at(in, unit));
}

/* The inputs are ones, so every sum is the depth. */
static void multiply_on_cores(int unit, emulated_core_instruction instruction, uint32_t last_word) {
    const uint32_t ones[4] = {0x01010101, 0x01010101, 0x01010101, last_word};
    uint32_t sums[8] = {0};
    (emulator.device.plane_size == 64 ? emulator_mfma : emulator_wmma)(instruction, ones, ones, sums);
    output(unit, word_at(in, unit) + sums[3] - (uint32_t)instruction.depth);
}

static void mfma_target(int unit, bool flawed) {
    const emulated_core_instruction instruction = {"mfma", 16, CUBEMM_I8, CUBEMM_I8, 908, flawed ? 910 : 942};
    multiply_on_cores(unit, instruction, 0);
}

static void wmma_repeats(int unit, bool flawed) {
    const emulated_core_instruction instruction = {"wmma", 16, CUBEMM_I8, CUBEMM_I8, 1100, 1100};
    multiply_on_cores(unit, instruction, flawed && unit == 21 ? 0 : 0x01010101);
}

typedef struct lesson {
    const char *name;
    void (*kernel)(int unit, bool flawed);
    int target, gfx;
    const char *fault; /* part of the message that the flaw brings, or NULL if it brings a wrong result */
    bool by_chance;    /* the flaw is a race between two sides, and must show under a quarter of the seeds */
    bool clustered;
} lesson;

#define LESSON(function, device, ...) \
    { .name = #function, .kernel = function, .target = EMULATOR_##device, __VA_ARGS__ }
static const lesson lessons[] = {
    LESSON(cube_barrier, SM75, .fault = NULL),
    LESSON(barrier_before_reuse, SM75, .fault = NULL),
    LESSON(plane_sync, SM75, .fault = NULL),
    LESSON(named_barrier, SM75, .fault = "unit 0 (plane 0, lane 0) of cube (0, 0, 0) is in a deadlock"),
    LESSON(divergence, SM75, .fault = "has diverged"),
    LESSON(early_exit, SM75, .fault = "lanes have exited"),
    LESSON(fresh_shared, SM75, .fault = NULL),
    LESSON(shared_overrun, SM75, .fault = "writes 4 bytes outside shared memory, at offset 16384 of 16384"),
    LESSON(shared_alignment, SM75, .fault = "not aligned to 8 bytes"),
    LESSON(global_overrun, SM75, .fault = "reads 4 bytes outside global memory, at offset 512 of an allocation of 512"),
    LESSON(global_alignment, SM75, .fault = "not aligned to 16 bytes"),
    LESSON(missing_instruction, SM80, .fault = "which this device lacks"),
    LESSON(mfma_target, PLAIN, .gfx = 942, .fault = "which this device lacks"),
    LESSON(wmma_repeats, PLAIN, .gfx = 1100, .fault = "does not repeat the wmma inputs of lane 5"),
    LESSON(copy_wait, SM80, .fault = NULL),
    LESSON(copy_arrival, SM80, .fault = NULL),
    LESSON(barrier_start, SM80, .fault = "was not started", .by_chance = true),
    LESSON(earlier_kernels, SM90A, .fault = "before its cube has waited"),
    LESSON(tma_parity, SM90A, .fault = NULL),
    LESSON(tma_bytes, SM90A, .fault = "deadlock: it waits for the mbarrier at offset 16368"),
    LESSON(tma_map, SM90A, .fault = "bad tensor map: a stride"),
    LESSON(store_too_soon, SM90A, .fault = "changed while TMA was reading", .by_chance = true),
    LESSON(store_wait, SM90A, .fault = "changed while TMA was reading"),
    LESSON(cluster_barrier, SM90A, .by_chance = true, .clustered = true),
    LESSON(cluster_exit, SM90A, .fault = "which has exited", .by_chance = true, .clustered = true),
    LESSON(wgmma_sums, SM90A, .fault = NULL),
    LESSON(wgmma_stage, SM90A, .fault = NULL)};

typedef struct attempt {
    const lesson *lesson;
    bool flawed;
} attempt;

static void run_unit(const void *argument) {
    const attempt *const self = argument;
    if (self->lesson->kernel != earlier_kernels) cubemmi_await_earlier_kernels();
    self->lesson->kernel(cubemmi_unit(), self->flawed);
}

/* Returns whether the result is right. The message is empty unless there was a fault. */
static bool is_right(attempt what, cubemm_error *error) {
    const int cubes = what.lesson->clustered ? 2 : 1;
    const emulated_launch launch = {run_unit, &what, {1, cubes, 1}, cubes, UNITS, SHARED_BYTES};
    memset(out, 0, BYTES);
    error->message[0] = '\0';
    return emulator_launch(&launch, error) && memcmp(in, out, BYTES) == 0;
}

static void check_lesson(const lesson *self, int plane_size) {
    emulator_device device = emulator_get_device();
    cubemm_error error;
    int caught = 0;
    device.target = self->target;
    device.gfx = self->gfx;
    device.plane_size = plane_size;
    report_begin("%s, in planes of %d", self->name, plane_size);
    for (device.seed = 1; device.seed <= SEEDS; device.seed++) {
        emulator_set_device(device);
        expect(is_right((attempt){self, false}, &error), "seed %d fails the sound kernel: %s", (int)device.seed,
               error.message);
        if (is_right((attempt){self, true}, &error)) continue;
        caught += expect(self->fault ? strstr(error.message, self->fault) != NULL : !error.message[0],
                         "seed %d gives the wrong diagnosis: %s", (int)device.seed, error.message);
    }
    expect(caught >= (self->by_chance ? SEEDS / 4 : SEEDS), "the flaw shows under %d of %d seeds", caught, SEEDS);
    report_end();
}

static void count_cube(const void *argument) {
    const cubemmi_cubes place = cubemmi_place_in_grid();
    const int index = (int)(place.x + 2 * (place.y + 3 * place.z));
    (void)argument;
    cubemmi_await_earlier_kernels();
    output(index, word_at(out, index) + 1);
}

static void check_grid_limits(void) {
    const emulated_launch launch = {count_cube, NULL, {2, 3, 4}, 1, 1, 0};
    emulator_device device = emulator_get_device();
    uint32_t counts[UNITS];
    report_begin("grid_limits");
    memset(out, 0, BYTES);
    for (device.max_cubes[2] = 3; device.max_cubes[2] <= 4; device.max_cubes[2]++) {
        emulator_set_device(device);
        expect(emulator_launch(&launch, NULL) == (device.max_cubes[2] == 4), "the limit is not kept to");
    }
    memcpy(counts, out, BYTES);
    for (int i = 0; i < UNITS; i++) expect(counts[i] == (i < 24), "cube %d ran %u times", i, counts[i]);
    report_end();
}

int main(void) {
    in = emulator_allocate(BYTES);
    out = emulator_allocate(BYTES);
    if (!in || !out) report_fatal("there is no memory");
    for (int i = 0; i < BYTES; i++) in[i] = (char)(i % WORD ? 1 : i / WORD);
    in_map = out_map = (emulated_map){in, WORD, false, {32, 4, 1, 1, 1}, {128, 128, 128, 128}, 128, 4, 128};
    out_map.data = out;
    for (size_t i = 0; i < sizeof lessons / sizeof *lessons; i++) {
        check_lesson(&lessons[i], lessons[i].gfx == 942 ? 64 : 32);
        if (lessons[i].target == EMULATOR_SM75) check_lesson(&lessons[i], 64);
    }
    check_grid_limits();
    emulator_release(in);
    emulator_release(out);
    report_totals();
    return totals.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

#include "wgmma.h"
#include "memory.h"
#include "product.h"
#include <string.h>

enum { LANES = 32, WARPGROUP_PLANES = 4, VECTOR = 16, MAX_PANELS = 32, EARLY_READ_ODDS = 16 };

/* Sums that the tensor cores hold. */
typedef struct accumulator {
    char *registers[LANES];
    int panels;
    int users; /* products that no wait has covered; 0 if it is free */
    emulated_sums sums[MAX_PANELS];
} accumulator;

typedef struct product {
    emulated_wgmma wgmma;
    int accumulator, group;
    emulated_lhs fragments;
} product;

typedef struct pipeline {
    char *offered_registers[LANES];
    emulated_wgmma offered;
    emulated_lhs offered_fragments;
    accumulator *accumulators;
    product *products; /* oldest first */
    int accumulator_count, accumulator_capacity, product_count, product_capacity;
    int computed; /* of the products */
    int groups;
    bool fenced; /* since the lanes last had any of the sums */
} pipeline;

static pipeline pipelines[EMULATOR_MAX_CLUSTER * EMULATOR_MAX_PLANES];
static bool any_used;

void emulator_reset_wgmmas(void) {
    for (int i = 0; any_used && i < EMULATOR_MAX_CLUSTER * EMULATOR_MAX_PLANES; i++) {
        pipeline *const self = &pipelines[i];
        self->accumulator_count = self->product_count = self->computed = self->groups = 0;
        self->fenced = false;
    }
    any_used = false;
}

typedef struct window {
    uint32_t start, leading, stride;
    int swizzle;
    bool k_major;
} window;

static window decode(uint64_t descriptor, bool k_major) {
    static const int swizzles[] = {VECTOR, 128, 64, 32};
    const uint64_t field = 0x3FFF, known = field | field << 16 | field << 32 | (uint64_t)3 << 62;
    const window decoded = {emulator.self->shared_start - EMULATOR_SHARED_START + (uint32_t)(descriptor & field) * 16,
                            (uint32_t)(descriptor >> 16 & field) * 16, (uint32_t)(descriptor >> 32 & field) * 16,
                            swizzles[descriptor >> 62], k_major};
    if (descriptor & ~known)
        emulator_fault(emulator.self, "gives wgmma the descriptor %#llx, which has a base offset or a reserved bit",
                       (unsigned long long)descriptor);
    return decoded;
}

static inline void read_vector(void *to, const window *from, uint32_t offset) {
    const uint32_t address = emulator_swizzle(from->start + offset, from->swizzle);
    memcpy(to, emulator_shared_at(address, VECTOR, VECTOR, "has wgmma read"), VECTOR);
}

/* Rows or columns 8 * panel to 8 * panel + 7. */
static void read_panel(emulated_rhs *to, window from, uint32_t panel) {
    const uint32_t width = (uint32_t)from.swizzle;
    const bool swizzled = width > VECTOR;
    if (from.k_major) {
        uint32_t lines[8][EMULATOR_DEPTH_WORDS];
        for (uint32_t x = 0; x < 8; x++) {
            read_vector(&lines[x][0], &from, panel * from.stride + x * width);
            read_vector(&lines[x][4], &from, panel * from.stride + x * width + (swizzled ? VECTOR : from.leading));
        }
        for (int word = 0; word < EMULATOR_DEPTH_WORDS; word++)
            for (int x = 0; x < 8; x++) to->words[word][x] = lines[x][word];
        return;
    }
    const uint32_t first =
        swizzled ? panel * VECTOR / width * from.leading + panel * VECTOR % width : panel * from.stride;
    for (uint32_t k = 0; k < 2 * EMULATOR_DEPTH_WORDS; k += 2) {
        const uint32_t line = first + k / 8 * (swizzled ? from.stride : from.leading) + k % 8 * width;
        uint16_t low[8], high[8];
        read_vector(low, &from, line);
        read_vector(high, &from, line + width);
        for (int x = 0; x < 8; x++) to->words[k / 2][x] = low[x] | (uint32_t)high[x] << 16;
    }
}

static void compute_next(pipeline *self, const emulated_plane *plane) {
    static emulated_rhs rhs[MAX_PANELS];
    const product *const next = &self->products[self->computed++];
    const emulated_wgmma *const wgmma = &next->wgmma;
    const window left = decode(wgmma->lhs, wgmma->lhs_k_major), right = decode(wgmma->rhs, wgmma->rhs_k_major);
    accumulator *const held = &self->accumulators[next->accumulator];
    emulated_lhs lhs = next->fragments;
    for (int half = 0; half < (wgmma->fragment ? 0 : 2); half++) {
        read_panel(rhs, left, (uint32_t)(plane->index % WARPGROUP_PLANES * 2 + half));
        for (int word = 0; word < EMULATOR_DEPTH_WORDS; word++)
            memcpy(&lhs.words[word][8 * half], rhs->words[word], sizeof rhs->words[word]);
    }
    for (int panel = 0; panel < held->panels; panel++) read_panel(&rhs[panel], right, (uint32_t)panel);
    if (!wgmma->accumulates) memset(held->sums, 0, (size_t)held->panels * sizeof *held->sums);
    emulator_multiply(held->sums, &lhs, rhs, held->panels, wgmma->lhs_type, wgmma->rhs_type);
}

static inline uint32_t *sum_of(accumulator *held, int lane, int panel, int index) {
    return &held->sums[panel].words[2 * (lane % 4) + index % 2][lane / 4 + index / 2 * 8];
}

static void take_from_lanes(accumulator *held, bool keeps_values) {
    for (int lane = 0; lane < LANES; lane++) {
        for (int panel = 0; keeps_values && panel < held->panels; panel++)
            for (int i = 0; i < 4; i++)
                memcpy(sum_of(held, lane, panel, i), held->registers[lane] + panel * VECTOR + 4 * i, 4);
        memset(held->registers[lane], EMULATOR_POISON, (size_t)held->panels * VECTOR);
    }
}

static void return_to_lanes(accumulator *held, const emulated_plane *plane) {
    for (int lane = 0; lane < LANES; lane++) {
        uint32_t untouched = UINT32_MAX;
        for (int panel = 0; panel < held->panels; panel++) {
            uint32_t words[4];
            memcpy(words, held->registers[lane] + panel * VECTOR, sizeof words);
            untouched &= words[0] & words[1] & words[2] & words[3];
            for (int i = 0; i < 4; i++) words[i] = *sum_of(held, lane, panel, i);
            memcpy(held->registers[lane] + panel * VECTOR, words, sizeof words);
        }
        if (untouched != UINT32_MAX) emulator_fault(&plane->units[lane], "wrote to sums that wgmma was working on");
    }
}

static int find_accumulator(pipeline *self) {
    const int panels = self->offered.cols / EMULATOR_PANEL_COLS;
    int vacant = self->accumulator_count;
    for (int i = 0; i < self->accumulator_count; i++) {
        const accumulator *const held = &self->accumulators[i];
        if (held->users && held->registers[0] == self->offered_registers[0] && held->panels == panels) return i;
        if (!held->users) vacant = i;
    }
    if (!self->fenced) emulator_fault(emulator.self, "starts a wgmma with no fence since it last had the sums");
    if (vacant == self->accumulator_capacity)
        self->accumulators = emulator_grow(self->accumulators, &self->accumulator_capacity, sizeof(accumulator));
    self->accumulator_count += vacant == self->accumulator_count;
    accumulator *const fresh = &self->accumulators[vacant];
    memcpy(fresh->registers, self->offered_registers, sizeof fresh->registers);
    fresh->panels = panels;
    fresh->users = 0;
    take_from_lanes(fresh, self->offered.accumulates);
    return vacant;
}

static void check_instruction(const emulated_wgmma *wgmma) {
    const cubemm_type type = wgmma->lhs_type;
    const bool bytes = type == CUBEMM_I8 || type == CUBEMM_U8, halves = type == CUBEMM_F16 || type == CUBEMM_BF16;
    const int cols = wgmma->cols;
    if (!(bytes || halves || type == CUBEMM_F32 || type == CUBEMM_E4M3 || type == CUBEMM_E5M2) || cols < 8 ||
        cols > 256 || cols % (bytes && cols > 32 ? 16 : 8))
        emulator_fault(emulator.self, "asks for a wgmma of %d columns of %s", cols, cubemm_type_name(type));
    if (!halves && !(wgmma->lhs_k_major && wgmma->rhs_k_major))
        emulator_fault(emulator.self, "asks wgmma to transpose %s", cubemm_type_name(type));
}

static void complete_start(emulated_plane *plane) {
    pipeline *const self = &pipelines[plane->slot];
    check_instruction(&self->offered);
    const product started = {self->offered, find_accumulator(self), self->groups, self->offered_fragments};
    if (self->product_count == self->product_capacity)
        self->products = emulator_grow(self->products, &self->product_capacity, sizeof started);
    self->products[self->product_count++] = started;
    self->accumulators[started.accumulator].users++;
    if (emulator_random() % EARLY_READ_ODDS == 0)
        while (self->computed < self->product_count) compute_next(self, plane);
}

static void meet(const emulated_operation *operation, uint64_t form) {
    emulator_require_target(EMULATOR_SM90A, "wgmma");
    if (emulator.device.plane_size != LANES) emulator_fault(emulator.self, "uses wgmma, which is for planes of 32");
    any_used = true;
    emulator_meet_plane(operation, form);
}

void emulator_start_wgmma(void *sums, const emulated_wgmma *wgmma) {
    static const emulated_operation operation = {"wgmma", complete_start, true};
    pipeline *const self = &pipelines[emulator.self->plane->slot];
    self->offered_registers[emulator.self->lane % LANES] = sums;
    self->offered = *wgmma;
    for (int i = 0, lane = emulator.self->lane % LANES; wgmma->fragment && i < 4; i++)
        self->offered_fragments.words[lane % 4 + i / 2 * 4][lane / 4 + i % 2 * 8] = wgmma->fragment[i];
    meet(&operation, (wgmma->lhs * 0x9E3779B97F4A7C15U + wgmma->rhs) * 2 + wgmma->accumulates);
}

static void complete_fence(emulated_plane *plane) {
    pipelines[plane->slot].fenced = true;
}

void emulator_fence_wgmmas(void) {
    static const emulated_operation operation = {"wgmma's fence", complete_fence, true};
    meet(&operation, 0);
}

static void complete_commit(emulated_plane *plane) {
    pipelines[plane->slot].groups++;
}

void emulator_commit_wgmmas(void) {
    static const emulated_operation operation = {"wgmma's commit", complete_commit, true};
    meet(&operation, 0);
}

static void complete_wait(emulated_plane *plane) {
    pipeline *const self = &pipelines[plane->slot];
    int covered = 0;
    for (; covered < self->product_count && self->products[covered].group < self->groups - (int)plane->form;
         covered++) {
        accumulator *const held = &self->accumulators[self->products[covered].accumulator];
        if (covered == self->computed) compute_next(self, plane);
        if (--held->users) continue;
        return_to_lanes(held, plane);
        self->fenced = false;
    }
    self->product_count -= covered;
    self->computed -= covered;
    for (int i = 0; i < self->product_count; i++) self->products[i] = self->products[covered + i];
}

void emulator_await_wgmmas(int pending_groups) {
    static const emulated_operation operation = {"wgmma's wait", complete_wait, true};
    meet(&operation, (uint64_t)pending_groups);
}

void emulator_retire_wgmmas(void) {
    if (pipelines[emulator.self->plane->slot].product_count)
        emulator_fault(emulator.self, "exits with a wgmma in flight");
}

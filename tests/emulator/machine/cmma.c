#include "cmma.h"
#include "memory.h"
#include "product.h"
#include <string.h>

enum { LANES = 32, MOST_WORDS = 8, TILE_WORDS = LANES * MOST_WORDS, TILE_ALIGNMENT = 32, ROW_ALIGNMENT = 16 };

/* Here a tile of either input is line after line along K, and a tile of sums is row after row. */
typedef struct plane_scratch {
    emulated_cmma form;
    bool is_lhs, stores;
    unsigned char *memory;
    int stride_bytes;
    uint32_t lhs[TILE_WORDS], rhs[TILE_WORDS], addends[TILE_WORDS], result[TILE_WORDS];
} plane_scratch;

static plane_scratch scratches[EMULATOR_MAX_CLUSTER * EMULATOR_MAX_PLANES];

typedef struct fragment {
    int size, lines, depth, line_words;
    int words; /* in a lane; f16 always has 8, so its lanes may hold copies */
    bool k_major;
} fragment;

static fragment fragment_of(emulated_cmma form, bool is_lhs) {
    fragment self = {.size = (int)cubemm_type_size(form.type), .k_major = is_lhs ? form.lhs_k_major : form.rhs_k_major};
    self.lines = is_lhs ? form.rows : TILE_WORDS / form.rows;
    self.depth = form.type == CUBEMM_F32 ? 8 : 16;
    self.line_words = self.depth * self.size / 4;
    self.words = form.type == CUBEMM_F16 ? MOST_WORDS : self.lines * self.line_words / LANES;
    return self;
}

/* An odd multiplier permutes any power of two of places. */
static int place_of(int word, int words, int variant) {
    return ((emulator.self->lane + word * LANES) * (11 + 26 * variant) + 5) & (words * LANES - 1);
}

static int input_place(fragment self, int word) {
    return place_of(word, self.words, 1 + self.k_major) & (self.lines * self.line_words - 1);
}

static plane_scratch *enter(emulated_cmma form) {
    const cubemm_type type = form.type;
    const bool turing = type == CUBEMM_F16 || type == CUBEMM_I8 || type == CUBEMM_U8;
    plane_scratch *const scratch = &scratches[emulator.self->plane->slot];
    emulator_require_target(turing ? EMULATOR_SM75 : EMULATOR_SM80, "wmma of this type");
    if (emulator.device.plane_size != LANES) emulator_fault(emulator.self, "uses wmma, which is for planes of 32");
    if (form.rows == 16 ? !turing && type != CUBEMM_BF16 && type != CUBEMM_F32
                        : (form.rows != 8 && form.rows != 32) || (!turing && type != CUBEMM_BF16))
        emulator_fault(emulator.self, "asks for a wmma of %d rows of %s", form.rows, cubemm_type_name(type));
    scratch->form = form;
    return scratch;
}

static uint64_t number_of(emulated_cmma form) {
    return (uint64_t)form.type << 8 | (uint64_t)form.rows << 2 | (uint64_t)form.lhs_k_major << 1 | form.rhs_k_major;
}

static void complete_load(emulated_plane *plane) {
    plane_scratch *const scratch = &scratches[plane->slot];
    const fragment self = fragment_of(scratch->form, scratch->is_lhs);
    for (int line = 0; line < self.lines; line++) {
        unsigned char *const to = (unsigned char *)&scratch->result[line * self.line_words];
        if (self.k_major) memcpy(to, scratch->memory + line * scratch->stride_bytes, 4 * (size_t)self.line_words);
        for (int k = 0; k < self.depth && !self.k_major; k++)
            for (int byte = 0; byte < self.size; byte++)
                to[k * self.size + byte] = scratch->memory[k * scratch->stride_bytes + line * self.size + byte];
    }
}

void emulator_cmma_load(uint32_t *words, emulated_cmma form, bool is_lhs, uint32_t from, int stride) {
    static const emulated_operation operation = {"wmma's load", complete_load, true};
    plane_scratch *const scratch = enter(form);
    const fragment self = fragment_of(form, is_lhs);
    const int outer = self.k_major ? self.lines : self.depth, inner = self.k_major ? self.depth : self.lines;
    if (stride < inner || stride * self.size % ROW_ALIGNMENT)
        emulator_fault(emulator.self, "gives wmma rows that are %d bytes apart", stride * self.size);
    scratch->is_lhs = is_lhs;
    scratch->stride_bytes = stride * self.size;
    scratch->memory =
        emulator_shared_at(from, ((outer - 1) * stride + inner) * self.size, TILE_ALIGNMENT, "loads a fragment from");
    emulator_meet_plane(&operation, (uint64_t)from << 32 | (uint64_t)stride << 16 | number_of(form) << 1 | is_lhs);
    for (int i = 0; i < self.words; i++) words[i] = scratch->result[input_place(self, i)];
}

/* Sixteen rows from `first_row` by eight columns from `first_col`. What the form lacks of rows or of K is zeros. */
static void multiply_part(plane_scratch *scratch, int first_row, int first_col) {
    const emulated_cmma form = scratch->form;
    const int cols = TILE_WORDS / form.rows, rows = form.rows < 16 ? form.rows : 16;
    const int line_words = fragment_of(form, true).line_words, first = first_row * cols + first_col;
    emulated_lhs lhs = {{{0}}};
    emulated_rhs rhs = {{{0}}};
    emulated_sums sums = {{{0}}};
    for (int word = 0; word < line_words; word++) {
        for (int m = 0; m < rows; m++) lhs.words[word][m] = scratch->lhs[(first_row + m) * line_words + word];
        for (int n = 0; n < 8; n++) rhs.words[word][n] = scratch->rhs[(first_col + n) * line_words + word];
    }
    for (int m = 0; m < rows; m++)
        for (int n = 0; n < 8; n++) sums.words[n][m] = scratch->addends[first + m * cols + n];
    emulator_multiply(&sums, &lhs, &rhs, 1, form.type, form.type);
    for (int m = 0; m < rows; m++)
        for (int n = 0; n < 8; n++) scratch->result[first + m * cols + n] = sums.words[n][m];
}

static void complete_multiply(emulated_plane *plane) {
    plane_scratch *const scratch = &scratches[plane->slot];
    for (int row = 0; row < scratch->form.rows; row += 16)
        for (int col = 0; col < TILE_WORDS / scratch->form.rows; col += 8) multiply_part(scratch, row, col);
}

void emulator_cmma_multiply(uint32_t *sums, emulated_cmma form, const uint32_t *lhs, const uint32_t *rhs) {
    static const emulated_operation operation = {"wmma", complete_multiply, true};
    plane_scratch *const scratch = enter(form);
    const fragment left = fragment_of(form, true), right = fragment_of(form, false);
    /* Of copies, the last is the one that counts. */
    for (int i = 0; i < left.words; i++) scratch->lhs[input_place(left, i)] = lhs[i];
    for (int i = 0; i < right.words; i++) scratch->rhs[input_place(right, i)] = rhs[i];
    for (int i = 0; i < MOST_WORDS; i++) scratch->addends[place_of(i, MOST_WORDS, 0)] = sums[i];
    emulator_meet_plane(&operation, number_of(form));
    for (int i = 0; i < MOST_WORDS; i++) sums[i] = scratch->result[place_of(i, MOST_WORDS, 0)];
}

static void complete_move(emulated_plane *plane) {
    plane_scratch *const scratch = &scratches[plane->slot];
    if (scratch->stores)
        memcpy(scratch->memory, scratch->addends, sizeof scratch->addends);
    else
        memcpy(scratch->result, scratch->memory, sizeof scratch->result);
}

void emulator_cmma_move_sums(uint32_t *sums, emulated_cmma form, uint32_t tile, bool stores) {
    static const emulated_operation operation = {"wmma's move of sums", complete_move, true};
    plane_scratch *const scratch = enter(form);
    scratch->stores = stores;
    scratch->memory = emulator_shared_at(tile, 4 * TILE_WORDS, TILE_ALIGNMENT, "moves a fragment at");
    for (int i = 0; i < MOST_WORDS && stores; i++) scratch->addends[place_of(i, MOST_WORDS, 0)] = sums[i];
    emulator_meet_plane(&operation, (uint64_t)tile << 32 | number_of(form) << 1 | stores);
    for (int i = 0; i < MOST_WORDS && !stores; i++) sums[i] = scratch->result[place_of(i, MOST_WORDS, 0)];
}

/* How the small kernel covers products, seen from inside a private copy of it. Tiles that only mark their places stand
 * in for those of every instruction set, on any machine. */
#define CUBEMM_IMPLEMENTATION
#define CUBEMM_STATIC
#define CUBEMM_NO_AVX512
#define CUBEMM_NO_F64
#define CUBEMM_NO_F16
#define CUBEMM_NO_BF16
#define CUBEMM_NO_I8
#define CUBEMM_NO_INT
#define CUBEMM_NO_QUANTIZED
#define CUBEMM_NO_COMPLEX
#include "views.h"

enum { SIZE = 4, MOST_ROWS = 400, MOST_COLS = 600, MOST_BATCHES = 9, PITCH = MOST_COLS * SIZE };
enum { BATCH = MOST_ROWS * PITCH };

/* Every operand has this layout, and only out is ever touched. */
static char memory[MOST_BATCHES * BATCH];
static bool is_biased;

static void mark(const cubemmi_small *product, const cubemmi_small_run *run, const char *lhs, const char *rhs,
                 char *out, const char *bias) {
    cubemmi_small_place at = {lhs, rhs, out, bias};
    (void)product;
    for (int64_t left = run->count; left; left--, at = cubemmi_next_product(at, run)) {
        const ptrdiff_t place = at.out - memory, across = place % PITCH;
        if (at.lhs != at.out - across || at.rhs != memory + place / BATCH * BATCH + across ||
            at.bias != (is_biased ? at.out : NULL))
            cr_assert_fail("a tile's inputs are not those of its part of out");
        for (int row = 0; row < run->rows; row++)
            for (int col = 0; col < run->cols; col++) at.out[row * PITCH + col * SIZE]++;
    }
}

typedef struct set_model {
    int lane_bits, widths, low_widths, wide_vector, highest[CUBEMMI_SMALL_WIDTHS];
} set_model;

static const set_model models[] = {
    {3, 8, 8, 2, {8, 8, 8, 8, 6, 6, 6, 6}}, /* AVX-512 */
    {3, 2, 4, 1, {8, 6, 4, 2}},             /* AVX2 */
    {2, 4, 4, 1, {8, 8, 6, 6}},             /* NEON */
};

static cubemmi_small_set make_set(const set_model *model) {
    static cubemmi_small_tiles tiles[CUBEMMI_SMALL_WIDTHS], rows[CUBEMMI_ROW_TILE_VECTORS];
    cubemmi_small_set set = {.size = SIZE,
                             .lane_bits = model->lane_bits,
                             .widths = model->widths,
                             .low_widths = model->low_widths,
                             .wide_vector = model->wide_vector,
                             .rows = rows};
    for (int width = 0; width < model->low_widths; width++) {
        tiles[width] = (cubemmi_small_tiles){model->highest[width], {NULL}, {NULL}};
        for (int i = 0; i < (width < model->wide_vector ? CUBEMMI_LONE_FLAT_DEPTH : CUBEMMI_FLAT_DEPTH); i++)
            tiles[width].flat[i] = mark;
        for (int i = 0; i < model->highest[width]; i++) tiles[width].of_height[i] = mark;
        set.of_width[width] = &tiles[width];
    }
    for (size_t i = 0; i < COUNT(rows); i++) rows[i] = (cubemmi_small_tiles){1, {mark}, {NULL}};
    return set;
}

/* Also clears the marks, and those of a row and a column beyond. */
static bool is_marked_once(const cubemmi_small_run *run) {
    bool once = true;
    for (int64_t batch = 0; batch < run->count; batch++) {
        for (int row = 0; row <= run->rows; row++) {
            char *const line = memory + batch * BATCH + row * PITCH;
            for (int col = 0; col <= run->cols; col++) once &= line[col * SIZE] == (row < run->rows && col < run->cols);
            memset(line, 0, (size_t)(run->cols + 1) * SIZE);
        }
    }
    return once;
}

Test(cpu_tours, every_output_gets_one_tile_and_a_tour_has_room_for_its_legs) {
    static const int depths[] = {1, 4, 5, 8, 16, 40, 256};
    int tours = 0;
    for (int i = 0; i < 6000; i++) {
        const cubemmi_small_set set = make_set(&models[i % (int)COUNT(models)]);
        const bool is_large = i % 100 < 3;
        const int rows = 1 + (int)random_below(is_large ? MOST_ROWS - 1 : random_below(2) ? 8 : 70);
        const int cols = 1 + (int)random_below(is_large || rows < 4 ? MOST_COLS - 1 : random_below(2) ? 40 : 270);
        const int64_t count = is_large || random_below(4) ? 1 : 1 + random_below(MOST_BATCHES);
        is_biased = random_below(2);
        const cubemmi_small_run run = {rows, cols, count, BATCH, BATCH, BATCH, is_biased ? BATCH : 0};
        cubemmi_toured toured = {.product = {.set = &set,
                                             .depth = depths[random_below(COUNT(depths))],
                                             .lhs_stride = PITCH,
                                             .out_stride = PITCH,
                                             .bias_stride = is_biased ? PITCH : 0,
                                             .coefficients.has_beta = random_below(2)}};
        if (random_below(2)) cubemmi_keep_tour(&toured, &run, is_biased);
        for (int height = 0; toured.product.has_tour && height < 2; height++)
            cr_assert_leq(toured.tour.of_height[height].legs, CUBEMMI_MOST_LEGS, "case %d", i);
        tours += toured.product.has_tour;
        cubemmi_pick_tiles(&toured.product, &run)(&toured.product, &run, memory, memory, memory,
                                                  is_biased ? memory : NULL);
        cr_assert(is_marked_once(&run), "case %d, of %d x %d", i, rows, cols);
    }
    cr_expect_gt(tours, 2000);
}

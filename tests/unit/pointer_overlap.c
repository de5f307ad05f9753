/* The CPU's search for overlap behind pointers, against marking every byte, and on batches too large for all pairs. */
#include "views.h"

enum { TRIALS = 60000, ARENA_BYTES = 4096, MOST_BATCHES = 6, LARGEST_SIDE = 3 };

static float arena[ARENA_BYTES / sizeof(float)];

/* A batch somewhere in the arena. Behind pointers, its matrices lie at random or are the tiles of a larger one. */
typedef struct batch {
    cubemm_tensor argument, matrix;
    char *starts[MOST_BATCHES];
} batch;

static void draw_batch(batch *self, cubemm_type type, int64_t count, int64_t rows, int64_t cols, bool by_pointers) {
    const int64_t size = cubemmi_size_of(type), wide = count * cols, reach = 1 << (4 + random_below(5));
    const bool tiled = random_below(2), falls = random_below(2), shuffled = random_below(3) == 0;
    const int64_t down = tiled ? wide : random_below(17) - 8, across = tiled ? 1 : random_below(7) - 3;
    const int64_t step = (tiled ? cols : random_below(30)) * (falls ? -1 : 1);
    char *const origin = (char *)arena + ARENA_BYTES / 2 + (random_below(2 * reach) - reach) * size;
    for (int64_t i = 0; i < count; i++) self->starts[i] = origin + i * step * size;
    for (int64_t i = 0; by_pointers && shuffled && i < count; i++) {
        char **const other = &self->starts[random_below(count)], *const own = self->starts[i];
        self->starts[i] = *other;
        *other = own + (random_below(8) ? 0 : random_below(9) - 4) * size;
    }
    self->matrix = cubemm_strided((void *)self->starts, type, 2, EXTENTS(rows, cols), EXTENTS(down, across));
    self->argument = by_pointers
                         ? cubemm_pointer_batch(self->matrix, count, 0)
                         : cubemm_strided(origin, type, 3, EXTENTS(count, rows, cols), EXTENTS(step, down, across));
}

/* Returns whether any of the batch's bytes was marked already, and with `marks` marks them. */
static bool touches(bool *marked, const batch *all, bool marks) {
    const int size = cubemmi_size_of(all->matrix.type);
    bool touched = false;
    for (int64_t i = 0; i < all->argument.shape[0]; i++)
        for (int64_t byte = 0; byte < element_count(&all->matrix) * size; byte++) {
            const int64_t at =
                all->starts[i] - (char *)arena + element_offset(&all->matrix, byte / size) * size + byte % size;
            touched |= marked[at];
            marked[at] |= marks;
        }
    return touched;
}

Test(pointer_overlap, of_anything_written_with_anything) {
    int counts[2] = {0, 0};
    for (int trial = 0; trial < TRIALS; trial++) {
        const int64_t count = 1 + random_below(MOST_BATCHES), m = 1 + random_below(LARGEST_SIDE);
        const int64_t n = 1 + random_below(LARGEST_SIDE), k = 1 + random_below(LARGEST_SIDE);
        bool marked[ARENA_BYTES] = {false};
        batch out, lhs, rhs, extra;
        cubemm_error error;
        cubemm_options options = {.error = &error};
        draw_batch(&out, CUBEMM_F32, count, m, n, random_below(4));
        draw_batch(&lhs, CUBEMM_F16, count, m, k, random_below(4));
        draw_batch(&rhs, CUBEMM_F16, count, k, n, !lhs.argument.pointee_alignment || random_below(2));
        bool wanted = touches(marked, &out, true);
        if (trial % 4) draw_batch(&extra, CUBEMM_F16, count, m, n, false);
        if (trial % 4 == 1) {
            options.bias = extra.argument;
        } else if (trial % 4 == 2) {
            options.aux = extra.argument;
            options.aux_role = CUBEMM_AUX_SAVE;
        } else if (trial % 4 == 3) {
            options.workspace = extra.starts[0];
            options.workspace_size = 2 * (size_t)k;
            extra.argument.shape[0] = 1;
            extra.matrix = cubemm_row_major(NULL, CUBEMM_F16, 1, k);
        }
        if (trial % 4) wanted |= touches(marked, &extra, trial % 4 > 1);
        wanted = wanted || touches(marked, &lhs, false) || touches(marked, &rhs, false);
        const cubemm_status status = cubemm_matmul(lhs.argument, rhs.argument, out.argument, &options);
        if (status != (wanted ? CUBEMM_INVALID_ARGUMENT : CUBEMM_OK) ||
            (wanted && !strstr(error.message, " overlaps ")))
            cr_assert_fail("trial %d should give %d: %s", trial, wanted, error.message);
        counts[wanted]++;
    }
    cr_expect(counts[0] > TRIALS / 10 && counts[1] > TRIALS / 10, "%d apart, %d overlapping", counts[0], counts[1]);
}

static void expect_words(cubemm_status status, const cubemm_error *error, const char *words) {
    cr_expect(words ? status == CUBEMM_INVALID_ARGUMENT && strstr(error->message, words) : status == CUBEMM_OK,
              "wanted \"%s\", but got \"%s\"", words ? words : "", error->message);
}

Test(pointer_overlap, of_out_with_the_bias_or_an_array) {
    float x[4] = {1, 2, 3, 4}, y[2][4] = {{10, 20, 30, 40}, {50, 60, 70, 80}};
    void *outs[2] = {y[0], y[1]};
    cubemm_error error;
    cubemm_options options = {.error = &error};
    const cubemm_tensor square = cubemm_row_major(x, CUBEMM_F32, 2, 2);
    const cubemm_tensor out = cubemm_pointer_batch(cubemm_row_major((void *)outs, CUBEMM_F32, 2, 2), 2, 0);
    options.bias = cubemm_row_major(y[1], CUBEMM_F32, 2, 2);
    expect_words(cubemm_matmul(square, square, out, &options), &error, "out overlaps bias in batch 1");
    options.bias = cubemm_strided(y, CUBEMM_F32, 3, EXTENTS(2, 2, 2), NULL);
    expect_words(cubemm_matmul(square, square, out, &options), &error, NULL);
    cr_expect(y[0][0] == 17 && y[1][3] == 102, "a bias that is out gave %g and %g", (double)y[0][0], (double)y[1][3]);
    options.aux = options.bias;
    options.aux_role = CUBEMM_AUX_GATE;
    expect_words(cubemm_matmul(square, square, out, &options), &error, NULL);
    cr_expect(y[0][0] == 24 * 17 && y[1][3] == 124 * 102, "and a gate %g and %g", (double)y[0][0], (double)y[1][3]);
    options = (cubemm_options){.error = &error, .aux = options.aux, .aux_role = CUBEMM_AUX_SAVE};
    expect_words(cubemm_matmul(square, square, out, &options), &error, "out overlaps aux in batch 0");
    options = (cubemm_options){.error = &error};
    outs[1] = (void *)outs;
    expect_words(cubemm_matmul(square, square, out, &options), &error,
                 "out overlaps out's array of pointers in batch 1");
}

/* A call, or else the one phase of its one worker, which may not allocate. */
static cubemm_status square_each(const float **inputs, float **outs, int64_t count, int64_t pitch, bool as_worker,
                                 cubemm_error *error) {
    const cubemm_options options = {.error = error, .threads = 1};
    const cubemm_tensor tile = VIEW(F32, EXTENTS(pitch, 1), 2, 2), tiles = cubemm_pointer_batch(tile, count, 0);
    cubemm_plan plan;
    cr_assert(!cubemm_plan_gemm(&plan, 1, tiles, tiles, 0, tiles, &options) && plan.phases == 1);
    return as_worker ? cubemm_run_worker(&plan, 0, 0, 1, (void *)inputs, (void *)inputs, (void *)outs, &options)
                     : cubemm_run(&plan, (void *)inputs, (void *)inputs, (void *)outs, &options);
}

/* Inputs and outs are alternate 2x2 tiles of one matrix of two rows, so the span of each meets that of every other.
 * Comparing all pairs of the most would take minutes. */
Test(pointer_overlap, among_very_many_tiles) {
    for (int way = 0; way < 6; way++) {
        const bool as_worker = way % 2;
        const int64_t count = as_worker ? 5000 : 1 << 17, pitch = 4 * count, middle = count / 2;
        const int64_t step = way / 2 == 0 ? 1 : way / 2 == 1 ? count - 1 : 100003;
        float *const matrix = calloc(2 * (size_t)pitch, sizeof *matrix);
        float **const outs = (float **)calloc((size_t)count, sizeof *outs);
        const float **const inputs = (const float **)calloc((size_t)count, sizeof *inputs);
        cubemm_error error;
        char words[96];
        cr_assert(matrix && outs && inputs);
        for (int64_t i = 0; i < count; i++) {
            outs[i] = matrix + 4 * ((i + (step > 1)) * step % count);
            inputs[i] = outs[i] + 2;
        }
        expect_words(square_each(inputs, outs, count, pitch, as_worker, &error), &error, NULL);
        inputs[3] = outs[middle] + 1;
        (void)snprintf(words, sizeof words, "out overlaps lhs in batch 3, by its own matrix of batch %d", (int)middle);
        expect_words(square_each(inputs, outs, count, pitch, as_worker, &error), &error, words);
        inputs[3] = inputs[2];
        outs[count - 1] = outs[5];
        (void)snprintf(words, sizeof words, "out overlaps itself in batches 5 and %d", (int)count - 1);
        expect_words(square_each(inputs, outs, count, pitch, as_worker, &error), &error, words);
        free(matrix);
        free((void *)outs);
        free((void *)inputs);
    }
}

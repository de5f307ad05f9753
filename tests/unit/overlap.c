/* The overlap search, against marking every byte. */
#include "views.h"

enum { TRIALS = 30000, ARENA_BYTES = 4096 };

static double arena[ARENA_BYTES / sizeof(double)];

static cubemm_tensor random_view(cubemm_type type, int rank, const int64_t *shape, int64_t max_stride) {
    int64_t strides[CUBEMM_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) strides[axis] = random_below(2 * max_stride + 1) - max_stride;
    const char *const data = (char *)arena + ARENA_BYTES / 2 + (random_below(40) - 20) * cubemmi_size_of(type);
    return cubemm_strided(data, type, rank, shape, strides);
}

/* Returns whether any of the tensor's bytes was marked already, and with `marks` marks them. */
static bool touches(bool *marked, const cubemm_tensor *tensor, bool marks) {
    const int size = cubemmi_size_of(tensor->type);
    bool touched = false;
    for (int64_t byte = 0; byte < element_count(tensor) * size; byte++) {
        const int64_t at =
            (char *)tensor->data - (char *)arena + element_offset(tensor, byte / size) * size + byte % size;
        touched |= marked[at];
        marked[at] |= marks;
    }
    return touched;
}

Test(overlap, with_itself) {
    int overlapping = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        bool marked[ARENA_BYTES] = {false};
        int64_t shape[CUBEMM_MAX_RANK];
        const int rank = 2 + (int)random_below(CUBEMM_MAX_RANK - 1);
        for (int axis = 0; axis < rank; axis++) shape[axis] = 1 + random_below(rank > 4 ? 3 : 5);
        const cubemm_tensor view = random_view(CUBEMM_I8, rank, shape, 40);
        const bool wanted = touches(marked, &view, true);
        if (cubemmi_overlaps_itself(&view) != wanted) cr_assert_fail("trial %d should give %d", trial, wanted);
        overlapping += wanted;
    }
    cr_expect(overlapping > TRIALS / 10 && overlapping < TRIALS * 9 / 10, "%d overlapped", overlapping);
}

/* Through the whole call, with elements of two sizes. */
Test(overlap, of_out_with_an_input) {
    static const uint16_t apart[9];
    int counts[2] = {0, 0};
    for (int trial = 0; trial < TRIALS; trial++) {
        bool marked[ARENA_BYTES] = {false};
        const int64_t batch = 1 + random_below(2), m = 1 + random_below(3), n = 1 + random_below(3);
        const int64_t k = 1 + random_below(3);
        const cubemm_tensor out = random_view(CUBEMM_F32, 3, EXTENTS(batch, m, n), 12);
        const bool left = trial % 2;
        const cubemm_tensor input = random_view(CUBEMM_F16, 3, EXTENTS(batch, left ? m : k, left ? k : n), 24);
        const cubemm_tensor other = cubemm_row_major(apart, CUBEMM_F16, left ? k : m, left ? n : k);
        if (touches(marked, &out, true)) continue;
        const bool wanted = touches(marked, &input, false);
        const cubemm_status status = cubemm_matmul(left ? input : other, left ? other : input, out, NULL);
        if (status != (wanted ? CUBEMM_INVALID_ARGUMENT : CUBEMM_OK))
            cr_assert_fail("trial %d should give %d", trial, wanted);
        counts[wanted]++;
    }
    cr_expect(counts[0] > TRIALS / 10 && counts[1] > TRIALS / 10, "%d apart, %d overlapping", counts[0], counts[1]);
}

/* The search has a budget, which views of a dense array must never use up. */
Test(overlap, large_interleaved_slices_are_apart) {
    const int64_t size = 1 << 20, strides[] = {size * size, size, 2};
    const cubemm_tensor slice = VIEW(F32, strides, 64, size / 2, size / 2);
    const cubemm_options options = CUBEMM_ZERO;
    const uintptr_t start = 4096;
    cubemmi_problem problem;
    cr_assert(!cubemmi_make_problem(&problem, 1, &slice, &slice, 0, &slice, &options));
    const cubemmi_region out = {"out", &problem.out, (void *)start, size / 2, size / 2};
    const cubemmi_region beside = {"lhs", &problem.lhs, (void *)(start + 4), size / 2, size / 2};
    const cubemmi_region upon = {"lhs", &problem.lhs, (void *)(start + 8), size / 2, size / 2};
    cr_expect(!cubemmi_regions_overlap(&problem, &out, &beside));
    cr_expect(cubemmi_regions_overlap(&problem, &out, &upon));
}

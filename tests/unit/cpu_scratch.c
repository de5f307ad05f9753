/* The bound on scratch memory that docs/cpu.md gives, for unquantised products of any shape. */
#include "views.h"

enum { MOST_BYTES_PER_THREAD = 24 << 20 };

/* Even in its logarithm. */
static int64_t random_side(int most_bits) {
    return 1 + random_below((int64_t)1 << random_below(most_bits + 1));
}

static cubemm_tensor random_view(cubemm_type type, int64_t batches, int64_t rows, int64_t cols) {
    const int64_t gap = random_below(4) ? 1 : 2, batch = batches > 1 ? gap * rows * cols + 1 : 0;
    return cubemm_strided(NULL, type, 3, EXTENTS(batches, rows, cols),
                          random_below(2) ? EXTENTS(batch, gap * cols, gap) : EXTENTS(batch, gap, gap * rows));
}

Test(cpu_scratch, is_bounded_for_any_shape_and_kernel) {
    int planned = 0;
    for (int i = 0; i < 200000; i++) {
        const cubemm_kernel *const kernel = cubemm_cpu_kernel((int)random_below(cubemm_cpu_kernel_count()));
        const cubemm_type lhs = kernel->blueprint.lhs, rhs = kernel->blueprint.rhs;
        if (!cubemmi_can_multiply(lhs, rhs)) continue;
        const cubemm_type type = cubemmi_is_half(lhs) && random_below(2) ? lhs : cubemmi_accumulator_of(lhs);
        const int64_t m = random_side(24), n = random_side(24), k = random_side(24), batches = random_side(2);
        const cubemm_tensor out = random_view(type, batches, m, n);
        cubemm_options options = {.workers = (int)random_side(3), .batch_invariant = !random_below(4)};
        cubemm_plan plan;
        if (random_below(2)) options.kernel = kernel;
        if (random_below(2)) options.bias = random_view(type, 1, random_below(2) ? m : 1, n);
        if (cubemm_plan_gemm(&plan, 1, random_view(lhs, random_below(2) ? batches : 1, m, k),
                             random_view(rhs, random_below(2) ? batches : 1, k, n), 1, out, &options))
            continue;
        planned++;
        if (plan.workspace_size > (size_t)plan.threads * MOST_BYTES_PER_THREAD)
            cr_assert_fail("%lldx%lldx%lld by %s takes %zu bytes for %d threads", (long long)m, (long long)n,
                           (long long)k, plan.kernel->name, plan.workspace_size, plan.threads);
    }
    cr_expect(planned > 100000, "only %d calls were planned", planned);
}

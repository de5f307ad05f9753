#include "gpu.h"
#include "contract.h"
#include "report.h"
#include <string.h>

/* Returns whether the kernel took the case. */
static bool run_capped(const test_case *test) {
    job work;
    if (job_plan(&work, test) != CUBEMM_OK) return false;
    job_load(&work, false);
    work.call.options.multiprocessors = 3;
    work.call.options.no_dependent_launch = true;
    job_check(&work, job_call(&work));
    job_release(&work);
    return true;
}

static void run_own_capped(const test_case *test, void *took) {
    if (strcmp(test->name, "own-ragged") == 0 || strcmp(test->name, "own-batches") == 0)
        *(bool *)took |= run_capped(test);
}

/* The first kernel of each algorithm that the device has, and automatic selection, on more blocks than cubes. */
void check_caps(void) {
    uint32_t algorithms = 0;
    bool quantized[2] = {false, false}; /* with activations as they are, and as bytes */
    for (int i = -1; i < backend.kernel_count(); i++) {
        const cubemm_kernel *const kernel = backend.kernel(i);
        if (kernel && kernel->blueprint.algorithm == CUBEMM_ALGORITHM_QUANTIZED) {
            bool *const took = &quantized[kernel->blueprint.precision == CUBEMM_PRECISION_INT8];
            if (!*took) visit_own_cases(kernel, LEVEL_SMALL, (uint64_t)i, run_own_capped, took);
            continue;
        }
        if (kernel && algorithms >> kernel->blueprint.algorithm & 1) continue;
        const bool is_flat = kernel && kernel->blueprint.flavor == CUBEMM_FLAVOR_PLANE_VEC;
        test_case test = plain_case(kernel ? kernel->blueprint.lhs : CUBEMM_F16, is_flat ? 5 : 136, 264, 64);
        test.kernel = kernel;
        test.batch[0] = 2;
        if (run_capped(&test) && kernel) algorithms |= 1U << kernel->blueprint.algorithm;
    }
    expect(algorithms, "no kernel ran");
}

/* With enough rows for matrix cores. */
void check_subnormals(void) {
    for (int i = 0; i < 4; i++) {
        const bool is_f16 = i / 2;
        const double tiny = is_f16 ? 0x1p-20 : 0x1p-127, huge = is_f16 ? 0x1p13 : 0x1p120;
        test_case test = plain_case(is_f16 ? CUBEMM_F16 : CUBEMM_BF16, 256, 256, 64);
        job work;
        test.data = DATA_CONSTANT;
        test.lhs_value = i % 2 ? huge : tiny;
        test.rhs_value = i % 2 ? tiny : huge;
        if (job_plan(&work, &test) == CUBEMM_UNAVAILABLE) continue; /* the build leaves the type out */
        job_start(&work, &test);
        job_check(&work, job_call(&work));
        job_release(&work);
    }
}

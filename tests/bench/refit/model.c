#define CUBEMMI_INTERNALS
#define CUBEMM_ALL_KERNELS
#include "model.h"
#include "cubemm_cuda.h"
#include <math.h>

#define KERNEL(...) {.name = CUBEMMI_ROW_NAME(__VA_ARGS__), .blueprint = CUBEMMI_ROW_BLUEPRINT(__VA_ARGS__)},
#define CONSTANT(name, value) {#name, value, INFINITY},
#define SET_COST(name, value) costs.name = *constants++;
#define COPY_FACT(fact) own.fact = card->fact;

enum { KERNEL_COUNT = 0 CUBEMMI_CUDA_ROWS(CUBEMMI_ONE_MORE), CATALOGUED = 0 CUBEMMI_CUDA_CATALOGUE(CUBEMMI_ONE_MORE) };

static const model_constant known[] = {CUBEMMI_COSTS(CONSTANT)};
typedef char constants_must_fit[COUNT_OF(known) < MAX_CONSTANTS ? 1 : -1];

int model_constant_count(void) {
    return COUNT_OF(known);
}

/* Selection passes over a kernel for a least cost that counts on `lean` being a saving. */
model_constant model_constant_at(int index) {
    model_constant constant = known[index];
    if (!strcmp(constant.name, "lean")) constant.ceiling = 1;
    return constant;
}

static const cubemmi_entry *entries(void) {
    static cubemmi_entry table[KERNEL_COUNT];
    if (table[0].kernel.name) return table;
    const cubemm_kernel kernels[] = {CUBEMMI_CUDA_ROWS(KERNEL)};
    for (int i = 0; i < KERNEL_COUNT; i++) {
        table[i].kernel = kernels[i];
        table[i].config = cubemmi_expand(kernels[i].blueprint);
    }
    return table;
}

const cubemm_kernel *model_kernel(int index) {
    return index < KERNEL_COUNT ? &entries()[index].kernel : NULL;
}

static cubemmi_device device_of(const bench_card *card) {
    cubemmi_card own = {.name = card->name};
    BENCH_CARD_FACTS(COPY_FACT)
    for (int cubes = LEAST_CLUSTER; cubes <= LARGEST_CLUSTER; cubes++) own.clusters[cubes] = card->clusters[cubes];
    return cubemmi_device_of(&own);
}

static cubemmi_costs costs_of(const double *constants) {
    cubemmi_costs costs = cubemmi_usual_costs;
    if (!constants) return costs;
    CUBEMMI_COSTS(SET_COST)
    return costs;
}

cubemm_status model_pose(cubemm_plan *plan, const bench_work *work, cubemm_error *error) {
    bench_call call = call_of(work);
    call.options.error = error;
    *plan = (cubemm_plan){.backend = CUBEMM_BACKEND_CUDA};
    return cubemmi_make_problem(&plan->problem, 1, &call.lhs, &call.rhs, call.beta, &call.out, &call.options);
}

cubemm_status model_choose(cubemm_plan *plan, model_setting setting, const cubemm_kernel *kernel,
                           const cubemm_schedule *schedule, size_t workspace_size) {
    const cubemmi_table whole = {CUBEMM_BACKEND_CUDA, entries(), KERNEL_COUNT, CATALOGUED, 0};
    const cubemmi_table alone = {CUBEMM_BACKEND_CUDA, (const cubemmi_entry *)kernel, 1, 0, 0}; /* spares a search */
    const cubemm_options options = {.kernel = kernel, .schedule = schedule, .workspace_size = workspace_size};
    const cubemmi_costs costs = costs_of(setting.constants);
    cubemmi_device device = device_of(setting.card);
    device.costs = &costs;
    if (!isnan(setting.megahertz)) device.megahertz = (int)ceil(setting.megahertz);
    return cubemmi_complete_plan(plan, kernel ? alone : whole, &device, &options);
}

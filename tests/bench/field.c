#include "field.h"
#include "timing.h"
#include "watch.h"
#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    SPLIT_WAVES = 3,           /* the most cubes for each multiprocessor that splitting K may make */
    WIDEST_VECTOR_SHAPE = 128, /* beyond it, a matrix-vector kernel would take seconds to lose */
    VECTOR_BYTES = 16
};

static const double variant_seconds = 2e-3; /* for each of a peer's variants */
static const double costly_launch = 5e-3;   /* a kernel that is dropped at this cost tries no more schedules */
static const char tuner[] = "tuning";

typedef struct bench_search {
    const bench_machine *machine;
    const bench_settings *settings;
    const bench_answer *answer;
    bench_field field;
    double best_seconds;
    const cubemm_kernel *abandoned;
} bench_search;

cubemm_size block_of(const cubemm_kernel *kernel) {
    const cubemm_tiling *const tiling = &kernel->blueprint.tiling;
    return (cubemm_size){tiling->tile.m * tiling->partition.m * tiling->stage.m,
                         tiling->tile.n * tiling->partition.n * tiling->stage.n,
                         tiling->tile.k * tiling->partition.k * tiling->stage.k};
}

static void enter(bench_field *field, const bench_contender *contender) {
    field->contenders = resize_array(field->contenders, (size_t)field->count + 1, sizeof *contender);
    field->contenders[field->count++] = *contender;
}

static void name_plan(bench_contender *contender) {
    const cubemm_schedule *const schedule = &contender->plan.schedule;
    char *const name = contender->name;
    const size_t size = sizeof contender->name;
    append(name, size, "%s", contender->plan.kernel->name);
    if (schedule->cluster_m * schedule->cluster_n > 1)
        append(name, size, " c%dx%d", schedule->cluster_m, schedule->cluster_n);
    if (schedule->cluster_splits > 1) append(name, size, " cs%d", schedule->cluster_splits);
    if (schedule->workspace_splits > 1) append(name, size, " ws%d", schedule->workspace_splits);
    if (schedule->band > 1) append(name, size, " b%d", schedule->band);
    if (schedule->repack_lhs || schedule->repack_rhs)
        append(name, size, " repack-%s", !schedule->repack_rhs ? "lhs" : !schedule->repack_lhs ? "rhs" : "both");
    if (contender->plan.threads > 1) append(name, size, " t%d", contender->plan.threads);
}

static void enter_plan(bench_search *search, const cubemm_plan *plan, bench_choice choice) {
    bench_contender contender = {.author = plan->kernel->name, .peer = NO_PEER, .choice = choice, .plan = *plan};
    name_plan(&contender);
    probe(search->machine, search->answer, &contender, DROP_FACTOR * search->best_seconds);
    if (contender.outcome == OUTCOME_RIGHT) search->best_seconds = fmin(search->best_seconds, contender.seconds);
    if (contender.outcome == OUTCOME_DROPPED && contender.seconds > costly_launch) search->abandoned = plan->kernel;
    enter(&search->field, &contender);
}

static void enter_chosen(bench_search *search, bench_choice choice) {
    bench_work work = *search->answer->work;
    const double tuning_seconds = search->settings->tuning_seconds;
    cubemm_plan plan;
    cubemm_error error;
    if (choice == CHOICE_UNCONSTRAINED) work.shape.traits &= ~(uint32_t)TRAIT_INVARIANT;
    watch_preparation(choice == CHOICE_TUNED ? tuner : "", choice == CHOICE_TUNED ? tuning_seconds : 0);
    if (backend_plan(&plan, &work, NULL, NULL, &error) != CUBEMM_OK ||
        (choice == CHOICE_TUNED && search->machine->tune(&plan, &work, tuning_seconds, &error) != CUBEMM_OK))
        die("FAILED %s: %s", suspect_words(), error.message);
    enter_plan(search, &plan, choice);
}

static void enter_peer(bench_search *search, int peer) {
    const bench_work *const work = search->answer->work;
    const char *const name = search->machine->peer_names[peer];
    if (is_avoided(name) || (has_blocks(work->rhs.type) && !is_limit(search->machine, peer))) return;
    watch_preparation(name, 0);
    const int count = backend_prepare_peer(peer, work);
    bench_contender variants[MAX_VARIANTS];
    double limit = INFINITY;
    for (int i = 0; i < count; i++) {
        variants[i] = (bench_contender){.author = name, .peer = peer, .variant = i};
        append(variants[i].name, sizeof variants[i].name, "%s variant %d", name, i);
        probe(search->machine, search->answer, &variants[i], limit);
        if (variants[i].outcome == OUTCOME_RIGHT) limit = fmin(limit, DROP_FACTOR * variants[i].seconds);
    }
    if (count > 1) race(search->machine, work, variants, count, variant_seconds);
    const bench_contender *const best = fastest_of(variants, count);
    if (best) enter(&search->field, best);
}

static bool try_plan(const bench_search *search, const cubemm_kernel *kernel, const cubemm_schedule *schedule,
                     cubemm_plan *plan) {
    return backend_plan(plan, search->answer->work, kernel, schedule, NULL) == CUBEMM_OK;
}

static bool is_aligned(const bench_matrix *matrix) {
    return ((uintptr_t)matrix->data | cubemm_storage_size(matrix->type, matrix->pitch)) % VECTOR_BYTES == 0;
}

/* Repacking an operand is worth a try if it is unaligned, if the kernel will not take it as it is, or if that spares a
 * register tile's loader a transposition. */
static void enter_repackings(bench_search *search, const cubemm_kernel *kernel, cubemm_schedule schedule) {
    enum { LHS = 1, RHS = 2 };
    const bench_work *const work = search->answer->work;
    const bool by_registers = kernel->blueprint.flavor == CUBEMM_FLAVOR_REGISTER;
    const bool reads_lhs_well = is_aligned(&work->lhs) && (!by_registers || work->lhs.transposed);
    const bool reads_rhs_well = is_aligned(&work->rhs) && (!by_registers || !work->rhs.transposed);
    bool accepted[(LHS | RHS) + 1];
    for (int repack = 0; repack <= (LHS | RHS) && search->abandoned != kernel; repack++) {
        cubemm_plan plan;
        schedule.repack_lhs = repack & LHS;
        schedule.repack_rhs = repack & RHS;
        accepted[repack] = try_plan(search, kernel, &schedule, &plan);
        const bool needless = (repack & LHS && reads_lhs_well && accepted[repack & ~LHS]) ||
                              (repack & RHS && reads_rhs_well && accepted[repack & ~RHS]);
        if (accepted[repack] && !needless) enter_plan(search, &plan, CHOICE_FORCED);
    }
}

static bool may_split(const bench_search *search, const cubemm_kernel *kernel, int splits) {
    const bench_shape *const shape = &search->answer->work->shape;
    const cubemm_size block = block_of(kernel);
    const bool swapped = kernel->blueprint.swapped;
    const int64_t blocks = shape->batch * divide_up(swapped ? shape->n : shape->m, block.m) *
                           divide_up(swapped ? shape->m : shape->n, block.n);
    return blocks * splits <= SPLIT_WAVES * search->machine->multiprocessors && splits <= divide_up(shape->k, block.k);
}

static void enter_schedules(bench_search *search, const cubemm_kernel *kernel) {
    static const struct { int m, n; } clusters[] = {{1, 1}, {2, 1}, {1, 2}, {2, 2}, {4, 1}, {1, 4}};
    static const struct {
        int cluster, workspace;
    } splits[] = {{1, 1}, {2, 1}, {3, 1}, {4, 1}, {6, 1}, {8, 1}, {1, 2}, {1, 4}, {1, 8}, {1, 16}, {1, 32}, {1, 64}};
    for (int split = 0; split < COUNT_OF(splits); split++) {
        if (split && !may_split(search, kernel, splits[split].cluster * splits[split].workspace)) continue;
        for (int cluster = 0; cluster < COUNT_OF(clusters); cluster++) {
            char band[WORD_SIZE];
            for (const char *bands = search->settings->bands; take_word(&bands, band);) {
                const cubemm_schedule schedule = {.cluster_m = clusters[cluster].m,
                                                  .cluster_n = clusters[cluster].n,
                                                  .cluster_splits = splits[split].cluster,
                                                  .workspace_splits = splits[split].workspace,
                                                  .band = (int)parse_count(band)};
                enter_repackings(search, kernel, schedule);
            }
        }
    }
}

static bool holds_any(const char *name, const char *words) {
    for (char word[WORD_SIZE]; take_word(&words, word);)
        if (strstr(name, word)) return true;
    return false;
}

static void enter_kernel(bench_search *search, const cubemm_kernel *kernel) {
    const bench_settings *const settings = search->settings;
    const bench_shape *const shape = &search->answer->work->shape;
    if ((settings->only && !holds_any(kernel->name, settings->only)) || holds_any(kernel->name, settings->except))
        return;
    if (kernel->blueprint.flavor == CUBEMM_FLAVOR_PLANE_VEC && smaller(shape->m, shape->n) > WIDEST_VECTOR_SHAPE)
        return;
    cubemm_plan plan;
    if (settings->mode == MODE_SWEEP && search->machine->multiprocessors)
        enter_schedules(search, kernel);
    else if (try_plan(search, kernel, NULL, &plan))
        enter_plan(search, &plan, CHOICE_FORCED);
}

bench_field gather_field(const bench_machine *machine, const bench_settings *settings, const bench_answer *answer) {
    bench_search search = {.machine = machine, .settings = settings, .answer = answer, .best_seconds = INFINITY};
    const uint32_t traits = answer->work->shape.traits;
    enter_chosen(&search, CHOICE_AUTOMATIC);
    if (settings->tuning_seconds > 0 && !(traits & TRAIT_HOST_TIME) && !is_avoided(tuner))
        enter_chosen(&search, CHOICE_TUNED);
    if (traits & TRAIT_INVARIANT) enter_chosen(&search, CHOICE_UNCONSTRAINED);
    for (int peer = 0; peer < machine->peers; peer++) enter_peer(&search, peer);
    search.field.first_forced = search.field.count;
    if (settings->mode != MODE_AUTOMATIC && !(traits & TRAIT_HOST_TIME))
        for (int i = 0; machine->kernel(i); i++) enter_kernel(&search, machine->kernel(i));
    return search.field;
}

/* The candidates for tuning, and the strings that save a choice. */
#include "gpus.h"
#include "tests/conformance/element.h"
#include <stdlib.h>

enum { WORKSPACE = 64 * MIB, DRAWS = 5000 };

TestSuite(tuning, .init = fill_table);

/* A call, and all that its saved choice depends on. */
typedef struct situation {
    cubemmi_table table;
    cubemmi_device device;
    operands call;
    double beta;
    cubemm_options options;
} situation;

static situation usual_situation(void) {
    return (situation){
        whole_table(), h100, linear_layer(CUBEMM_BF16, 200, 300, 4097), 0, {.workspace_size = WORKSPACE}};
}

static cubemm_plan plan_in(const situation *now, const char *tuning) {
    cubemm_options options = now->options;
    cubemm_plan plan = {0};
    options.tuning = tuning;
    cr_assert(
        !cubemmi_make_problem(&plan.problem, 1, &now->call.lhs, &now->call.rhs, now->beta, &now->call.out, &options));
    cr_assert(!cubemmi_complete_plan(&plan, now->table, &now->device, &options));
    return plan;
}

static const cubemmi_shortlist *shortlist_in(const situation *now) {
    static cubemmi_shortlist list;
    static cubemm_plan plan;
    plan = plan_in(now, NULL);
    cr_assert(!cubemmi_make_shortlist(&list, now->table, &plan.problem, &now->device, &now->options));
    return &list;
}

static cubemm_plan saved_choice(const situation *now, const cubemmi_choice *choice) {
    cubemm_plan plan = plan_in(now, NULL);
    cubemmi_adopt_choice(&plan, choice, &now->device, true);
    cubemmi_save_tuning(&plan, now->table, &now->device);
    return plan;
}

static bool same_plan(const cubemm_plan *a, const cubemm_plan *b) {
    const cubemmi_choice first = {(const cubemmi_entry *)a->kernel, a->schedule, 0, 0},
                         second = {(const cubemmi_entry *)b->kernel, b->schedule, 0, 0};
    return cubemmi_same_choice(&first, &second) && a->schedule.band == b->schedule.band &&
           a->workspace_size == b->workspace_size && !a->forced && !b->forced && !strcmp(a->tuning, b->tuning);
}

static void expect_fallback(const situation *now, const char *tuning, const char *words) {
    const cubemm_plan plan = plan_in(now, tuning), automatic = plan_in(now, NULL);
    cr_assert(plan.advice && strstr(plan.advice, words) && same_plan(&plan, &automatic),
              "\"%s\" is not \"%s\", but: %s", tuning, words, plan.advice ? plan.advice : "accepted");
}

/* Replaces the checksum, by the rule in docs/tuning.md. */
static void seal(char *text) {
    char *const last_dash = strrchr(text, '-');
    uint32_t hash = 2166136261U;
    if (!last_dash) return;
    for (const char *c = text; c < last_dash; c++) hash = (hash ^ (uint8_t)*c) * 16777619U;
    sprintf(last_dash, "-%x", hash);
}

Test(tuning, lists_automatic_selections_choice_and_then_the_most_promising) {
    static const int64_t sizes[][3] = {{1, 4096, 4096}, {200, 300, 4097}, {4096, 4096, 4096}, {129, 129, 65537}};
    situation now = usual_situation();
    for (size_t i = 0; i < COUNT(sizes); i++) {
        now.call = linear_layer(CUBEMM_BF16, sizes[i][0], sizes[i][1], sizes[i][2]);
        const cubemmi_shortlist *const list = shortlist_in(&now);
        cubemm_plan first = saved_choice(&now, list->choices);
        const cubemm_plan automatic = plan_in(&now, NULL);
        first.tuning[0] = '\0';
        cr_assert(same_plan(&first, &automatic) && list->count > 20);
        for (int j = 1; j < list->count; j++) {
            const cubemm_plan saved = saved_choice(&now, &list->choices[j]), restored = plan_in(&now, saved.tuning);
            cr_assert(j == 1 || list->choices[j].cost >= list->choices[j - 1].cost);
            cr_assert(!restored.advice && same_plan(&saved, &restored) && strlen(saved.tuning) < 80, "%s",
                      saved.tuning);
            for (int earlier = 0; earlier < j; earlier++)
                cr_assert(!cubemmi_same_choice(&list->choices[earlier], &list->choices[j]));
        }
    }
}

/* clang-format off */
#define FIXED_ROWS(X) \
    X(bf16, wgmma, persistent, 128, 128, 64, 2, 1, 4, fixed, ()) \
    X(bf16, mma,   multistage,  64,  64, 64, 2, 2, 3, fixed, ())
/* clang-format on */
FIXED_ROWS(CUBEMMI_DEFINE_BLUEPRINT)

/* Users hold such strings. Never change these; a new version of the format adds its own. */
Test(tuning, reads_what_earlier_releases_wrote) {
    static const char saved[] = "cubemm1-3c68e250-804468a7-efef82d3-113e1130-2-1-1-3-10-3-aedaf0b2",
                      saved_with_more[] = "cubemm1-3c68e250-49eb23-efef82d3-deb171a3-1-1-1-1-2-0-11602fe1";
    const cubemm_kernel kernels[] = {FIXED_ROWS(ROW)};
    cubemmi_entry entries[COUNT(kernels)];
    situation now = usual_situation();
    for (size_t i = 0; i < COUNT(kernels); i++)
        entries[i] = (cubemmi_entry){.kernel = kernels[i], .config = cubemmi_expand(kernels[i].blueprint)};
    now.device.memory_bytes_per_microsecond = 3352000;
    now.table = (cubemmi_table){.backend = CUBEMM_BACKEND_CUDA, .entries = entries, .count = COUNT(entries)};
    cubemm_plan plan = plan_in(&now, saved);
    cr_expect(!plan.advice, "%s", plan.advice);
    cr_expect(plan.kernel == &entries[0].kernel && plan.schedule.cluster_m == 2 && plan.schedule.cluster_n == 1 &&
              plan.schedule.cluster_splits == 1 && plan.schedule.workspace_splits == 3 && plan.schedule.band == 16 &&
              plan.schedule.repack_lhs && plan.schedule.repack_rhs);

    now.call = (operands){DENSE(BF16, 5, 200, 64), DENSE(BF16, 5, 64, 304), DENSE(F32, 5, 200, 304)};
    now.beta = 0.5;
    now.options = (cubemm_options){.bias = DENSE(BF16, 1, 304), .activation = CUBEMM_ACTIVATION_SILU};
    plan = plan_in(&now, saved_with_more);
    cr_expect(!plan.advice, "%s", plan.advice);
    cr_expect(plan.kernel == &entries[1].kernel && plan.schedule.band == 2);
}

static void leave_out_warpgroups(cubemmi_table *rest) {
    while (rest->entries->kernel.blueprint.flavor == CUBEMM_FLAVOR_WGMMA) rest->entries++, rest->count--;
}

/* Changes one thing, and returns words that the advice must hold; NULL after the last. */
static const char *make_stale(situation *now, int way) {
    switch (way) {
    case 0: now->device.multiprocessors = 114; return "another device";
    case 1: now->device.memory_bytes_per_microsecond = 4800000; return "another device";
    case 2: now->device = a100; return "another device";
    case 3: now->table.backend = CUBEMM_BACKEND_HIP; return "another device";
    case 4: now->call = linear_layer(CUBEMM_BF16, 201, 300, 4097); return "another problem";
    case 5: now->call = linear_layer(CUBEMM_F16, 200, 300, 4097); return "another problem";
    case 6: now->call = linear_layer(CUBEMM_BF16, 200, 300, 0); return "another problem";
    case 7: now->call.lhs.strides[0]++; return "another problem";
    case 8: now->call.out.data = (void *)(uintptr_t)2; return "another problem";
    case 9: now->beta = 1; return "another problem";
    case 10: now->options.batch_invariant = true; return "another problem";
    case 11: now->options.precision = CUBEMM_PRECISION_TF32; return "another problem";
    case 12: now->options.bias = DENSE(BF16, 1, 300); return "another problem";
    case 13: now->options.activation = CUBEMM_ACTIVATION_RELU; return "another problem";
    case 14: now->device.features &= ~(uint32_t)CUBEMMI_FEATURE_WGMMA; return "other kernels";
    case 15: leave_out_warpgroups(&now->table); return "other kernels";
    case 16: now->options.workspace_size = 0; return "more workspace";
    case 17: cubemmi_limit_device(&now->device, 100, false); return "another device";
    default: return NULL;
    }
}

static cubemm_plan saved_with_workspace(const situation *now) {
    const cubemmi_choice *choice = shortlist_in(now)->choices + 1;
    while (!choice->workspace_size || choice->entry->kernel.blueprint.flavor != CUBEMM_FLAVOR_WGMMA) choice++;
    return saved_choice(now, choice);
}

Test(tuning, says_why_a_string_is_stale) {
    situation now = usual_situation();
    const cubemm_plan saved = saved_with_workspace(&now);
    const char *words = NULL;
    for (int way = 0; (words = make_stale(&now, way)); way++) {
        expect_fallback(&now, saved.tuning, words);
        now = usual_situation();
    }
}

Test(tuning, survives_what_makes_no_difference) {
    situation now = usual_situation();
    const cubemm_plan saved = saved_with_workspace(&now);
    char line[sizeof saved.tuning + 2];
    sprintf(line, "%s\r\n", saved.tuning);
    now.options.workspace_size = saved.workspace_size;
    now.device.megahertz = 1755;
    now.table.count = (int)((const cubemmi_entry *)kernel_named("f32_reg") - table); /* the later types are left out */
    now.table.catalogued = 0;
    const cubemm_plan restored = plan_in(&now, line);
    cr_assert(!restored.advice && same_plan(&saved, &restored));
}

Test(tuning, is_read_as_people_paste_it) {
    static const char *const wrappings[][2] = {{"  \t", ""},
                                               {"\"", "\"\n"},
                                               {" '", "' "},
                                               {"`", "`"},
                                               {"\xEF\xBB\xBF", "\r\n"},
                                               {"\xEF\xBB\xBF\"", "\""},
                                               {"\xE2\x80\x9C", "\xE2\x80\x9D"},
                                               {"\xC2\xA0", "\xE2\x80\x8B"}};
    const situation now = usual_situation();
    const cubemm_plan saved = saved_with_workspace(&now);
    char text[2 * sizeof saved.tuning + 1];
    for (size_t i = 0; i < COUNT(wrappings); i++) {
        sprintf(text, "%s%s%s", wrappings[i][0], saved.tuning, wrappings[i][1]);
        const cubemm_plan restored = plan_in(&now, text);
        cr_expect(!restored.advice && same_plan(&saved, &restored), "wrapping %zu", i);
    }
    sprintf(text, "%s\n%s", saved.tuning, saved.tuning);
    expect_fallback(&now, text, "is corrupt");
}

Test(tuning, tells_a_later_version_from_damage) {
    const situation now = usual_situation();
    char later[64] = "cubemm2-whatever it has-0", longer[160];
    seal(later);
    expect_fallback(&now, later, "unknown version");
    sprintf(longer, "%s-0", saved_with_workspace(&now).tuning);
    seal(longer);
    expect_fallback(&now, longer, "corrupt");
}

Test(tuning, races_only_kernels_that_sum_alike_under_batch_invariance) {
    situation now = usual_situation();
    now.options.batch_invariant = true;
    const cubemmi_shortlist *const list = shortlist_in(&now);
    cr_assert_gt(list->count, 1);
    for (const cubemmi_choice *choice = list->choices; choice < list->choices + list->count; choice++) {
        cr_assert_eq(choice->entry->kernel.blueprint.flavor, list->choices[0].entry->kernel.blueprint.flavor);
        cr_assert(choice->schedule.cluster_splits == 1 && choice->schedule.workspace_splits == 1);
    }
}

Test(tuning, cannot_be_talked_out_of_batch_invariance) {
    situation now = usual_situation();
    now.options.batch_invariant = true;
    const cubemmi_choice automatic = shortlist_in(&now)->choices[0];
    cubemmi_choice other = automatic;
    other.schedule.workspace_splits = 2;
    expect_fallback(&now, saved_choice(&now, &other).tuning, "cannot do this problem");
    other = (cubemmi_choice){
        (const cubemmi_entry *)kernel_named("bf16_reg"), {1, 1, 1, 1, 1, false, false, {.width = 0}}, 0, 0};
    expect_fallback(&now, saved_choice(&now, &other).tuning, "cannot do this problem");
}

/* Replaces, inserts or removes a character, cuts the text short, or gives one of its fields an extreme value. */
static void damage(char *text, uint64_t bits) {
    static const char *const extremes[] = {"0",   "1",   "2",        "4",        "8",         "9",
                                           "400", "401", "7fffffff", "ffffffff", "100000000", ""};
    static const char likely[] = "0123456789abcdef--";
    const size_t length = strlen(text), at = (size_t)(bits >> 32) % (length + 1);
    const int other = bits & 8 ? (uint8_t)likely[(bits >> 8) % (sizeof likely - 1)] : 1 + (int)((bits >> 8) % 255);
    char rest[200];
    snprintf(rest, sizeof rest, "%.199s", text + at);
    switch (bits % 8) {
    case 0: sprintf(text + at, "%c%s", other, rest + (at < length)); break;
    case 1: sprintf(text + at, "%c%s", other, rest); break;
    case 2: sprintf(text + at, "%s", rest + (at < length)); break;
    case 3: text[at] = '\0'; break;
    default: {
        size_t start = at;
        while (start && text[start - 1] != '-') start--;
        sprintf(text + start, "%s%s", extremes[(bits >> 16) % COUNT(extremes)], rest + strcspn(rest, "-"));
    }
    }
}

static void expect_valid(const situation *now, const cubemm_plan *plan) {
    cubemm_options forcing = now->options;
    cubemm_plan forced;
    forcing.kernel = plan->kernel;
    forcing.schedule = &plan->schedule;
    cr_assert(!try_plan(&forced, &now->device, &now->call, forcing), "%s: %s", plan->tuning, error.message);
    const cubemm_plan again = plan_in(now, plan->tuning);
    cr_assert(forced.workspace_size == plan->workspace_size && plan->schedule.band > 0 && same_plan(&again, plan));
}

/* Damage is noticed. With a new checksum it need not be, but then the choice must be one that could be forced. */
Test(tuning, any_damage_gives_a_valid_plan) {
    const situation now = usual_situation();
    const cubemmi_shortlist *const list = shortlist_in(&now);
    int corrupt = 0, refused = 0, accepted = 0;
    for (uint64_t draw = 0; draw < DRAWS; draw++) {
        const cubemm_plan saved = saved_choice(&now, &list->choices[mix(draw, 0) % (uint64_t)list->count]);
        const bool sealed = draw % 2;
        char text[256];
        snprintf(text, sizeof text, "%s", saved.tuning);
        for (uint64_t blow = 0; blow <= draw % 3; blow++) damage(text, mix(draw, 1 + blow));
        if (sealed) seal(text);
        char *const exact = memcpy(malloc(strlen(text) + 1), text, strlen(text) + 1); /* so ASan sees any overrun */
        const cubemm_plan plan = plan_in(&now, exact);
        if (!*exact)
            cr_assert(!plan.advice && !plan.tuning[0]);
        else if (plan.advice)
            expect_fallback(&now, exact, sealed ? "options.tuning" : "is corrupt");
        else if (sealed)
            expect_valid(&now, &plan);
        else
            cr_assert(same_plan(&plan, &saved), "\"%s\" passed for \"%s\"", text, saved.tuning);
        corrupt += plan.advice && strstr(plan.advice, "is corrupt");
        refused += plan.advice && strstr(plan.advice, "cannot do");
        accepted += !plan.advice && !same_plan(&plan, &saved);
        free(exact);
    }
    cr_assert(corrupt > 100 && refused > 20 && accepted > 20, "%d, %d and %d", corrupt, refused, accepted);
}

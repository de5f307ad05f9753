/* Automatic selection on real cards. */
#include "gpus.h"
#include "views.h"
#include <math.h>

TestSuite(gpu_cards, .init = fill_table);

static const cubemmi_batch_config *config_of(const cubemm_plan *plan) {
    return &((const cubemmi_entry *)plan->kernel)->config;
}

static cubemm_plan plan_layer(int card, cubemm_type type, cubemm_type weights, const int64_t *mnk) {
    operands call = linear_layer(type, mnk[0], mnk[1], mnk[2]);
    call.rhs.type = weights;
    return plan_for(&cards[card], call, 0);
}

static const int64_t large[][3] = {{2048, 2048, 2048},  {4096, 4096, 4096}, {8192, 8192, 8192}, {512, 4096, 4096},
                                   {512, 14336, 4096},  {512, 4096, 14336}, {2048, 6144, 4096}, {2048, 14336, 4096},
                                   {2048, 4096, 14336}, {4096, 2304, 768},  {4096, 768, 3072},  {4096, 50304, 768}};

Test(gpu_cards, large_products_get_large_blocks_on_tensor_cores) {
    static const cubemm_type types[] = {CUBEMM_F16, CUBEMM_BF16, CUBEMM_I8};
    for (int card = 0; card < CARDS; card++)
        for (size_t i = 0; i < COUNT(large) * (card == T4 ? 1 : COUNT(types)); i++) {
            const cubemm_type type = types[i / COUNT(large)];
            const cubemm_plan plan = plan_layer(card, type, type, large[i % COUNT(large)]);
            const cubemmi_batch_config *const config = config_of(&plan);
            const bool square = i % COUNT(large) < 3; /* the others may fill their last wave better with less */
            const cubemm_size block = config->global.stage.block;
            cr_expect(on_tensor_cores(plan.kernel) && block.m * block.n >= (square ? 128 : 64) * 64,
                      "%s gives shape %zu to %s", known_cards[card].name, i % COUNT(large), plan.kernel->name);
        }
}

Test(gpu_cards, two_cubes_share_99_kib) {
    for (int card = 0; card < CARDS; card++) {
        const cubemm_plan plan = plan_layer(card, CUBEMM_BF16, CUBEMM_BF16, large[1]);
        if (cards[card].max_shared_bytes == 99 * KIB)
            cr_expect_geq(cubemmi_resident_cubes(config_of(&plan), &cards[card]), 2, "%s", known_cards[card].name);
    }
}

/* Dense TFLOPS with f32 sums, from the data sheets. Hopper's is at the clock that it reports, above the sheet's. */
Test(gpu_cards, estimates_stay_below_each_cards_peak_and_near_it) {
    static const double peaks[CARDS] = {65, 312, 125, 71, 165, 362, 1070, 1070, 210};
    for (int card = 0; card < CARDS; card++) {
        const double share =
            2e-6 * pow(8192, 3) / plan_layer(card, CUBEMM_F16, CUBEMM_F16, large[2]).estimate / peaks[card];
        cr_expect(share > 0.4 && share < 1, "%s: %.2f of its peak", known_cards[card].name, share);
    }
}

Test(gpu_cards, quantised_weights_are_streamed_only_for_a_few_rows) {
    static const cubemm_type types[] = {CUBEMM_F32, CUBEMM_F16, CUBEMM_BF16};
    static const int64_t heights[] = {1, 128, 512, 2048};
    for (int card = 0; card < CARDS; card++)
        for (cubemm_type weights = CUBEMM_Q8_0; weights <= CUBEMM_MXFP4; weights++)
            for (size_t i = 0; i < COUNT(types) * COUNT(heights); i++) {
                const cubemm_type type = types[i / COUNT(heights)];
                const int64_t mnk[] = {heights[i % COUNT(heights)], 4096, 4096};
                const cubemm_kernel *const kernel = plan_layer(card, type, weights, mnk).kernel;
                const bool has_cores = type == CUBEMM_F16 || (type == CUBEMM_BF16 && card != T4);
                const cubemm_algorithm algorithm = kernel->blueprint.algorithm;
                const bool streams = mnk[0] == 1 && algorithm != CUBEMM_ALGORITHM_QUANTIZED;
                cr_expect((algorithm == CUBEMM_ALGORITHM_STREAMING) == streams &&
                              on_tensor_cores(kernel) == (has_cores && !streams),
                          "%s gives %d rows of %s by %s to %s", known_cards[card].name, (int)mnk[0],
                          cubemm_type_name(type), cubemm_type_name(weights), kernel->name);
            }
}

Test(gpu_cards, blackwell_gets_no_tma) {
    cubemmi_card b200 = known_cards[H100];
    b200.architecture = 100;
    b200.target = 90;
    const cubemmi_device device = cubemmi_device_of(&b200);
    const operands call = linear_layer(CUBEMM_F64, 4096, 4096, 4096);
    cr_expect(cubemmi_loads_by_tma(&config_of((cubemm_plan[]){plan_for(&h100, call, 0)})->global, false));
    cr_expect(!cubemmi_loads_by_tma(&config_of((cubemm_plan[]){plan_for(&device, call, 0)})->global, false));
    cr_expect(!(cards[RTX_5090].features & CUBEMMI_FEATURE_TMA));
}

Test(gpu_cards, the_quick_test_of_a_row_agrees_with_the_validators) {
    for (int card = 0; card < CARDS; card++)
        for (int i = 0; i < rows; i++)
            cr_assert_eq(cubemmi_fits(&table[i].config, &cards[card]),
                         !cubemmi_validate_batch(table[i].config, cards[card]).broken, "%s", table[i].kernel.name);
}

static int64_t random_extent(void) {
    return cubemmi_round_up(1 + random_below((int64_t)16 << random_below(11)), random_below(8) ? 16 : 1);
}

/* Against tuning's search, which passes over nothing and is wider. */
Test(gpu_cards, ranking_rows_loses_little) {
    enum { ROUNDS = 300 };
    static const cubemm_type types[] = {CUBEMM_F16, CUBEMM_F16, CUBEMM_F32, CUBEMM_I8};
    static cubemmi_shortlist list;
    for (int card = 0; card < CARDS; card++) {
        double loss = 0;
        for (int round = 0; round < ROUNDS; round++) {
            const int64_t m = random_extent(), n = random_extent(), k = random_extent();
            const cubemm_options options = {.workspace_size = random_below(2) ? 32 * MIB : 0};
            const cubemm_plan plan =
                plan_for(&cards[card], linear_layer(types[round % 4], m, n, k), options.workspace_size);
            cr_assert(!cubemmi_make_shortlist(&list, whole_table(), &plan.problem, &cards[card], &options));
            if (list.count > 1) loss += fmax(log(list.choices[0].cost / list.choices[1].cost), 0);
        }
        cr_expect_lt(loss / ROUNDS, 0.02, "%s", known_cards[card].name);
    }
}

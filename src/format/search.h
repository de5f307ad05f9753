/* The one search for a block's scales. It minimises the squared error, but lets no value stray further than plain
 * rounding under the peak's scale might take it. A part is the values under one scale. */
#pragma once

#include "format/block.h"
#include "format/rounding.h"

enum { CUBEMMI_LARGEST_BLOCK = 256, CUBEMMI_LEAST_PART = 16 };

/* What a format can store. A part's scale is an f16 unit times a factor, and so is its depth, which is minus its
 * offset.
 */
typedef struct cubemmi_recipe {
    int values, under;             /* in a block, and in a part */
    int least, most;               /* of the codes; those that start from 0 have offsets */
    int least_factor, most_factor; /* both 1 if a block is one part */
    const int8_t *levels;          /* the codes in rising order, or NULL for every integer */
} cubemmi_recipe;

/* What it is to store. Codes and factors are counted from their least. */
typedef struct cubemmi_fitted {
    uint8_t unit[2], depth_unit[2];
    uint8_t factors[CUBEMMI_LARGEST_BLOCK / CUBEMMI_LEAST_PART], depths[CUBEMMI_LARGEST_BLOCK / CUBEMMI_LEAST_PART];
    uint8_t codes[CUBEMMI_LARGEST_BLOCK];
} cubemmi_fitted;

typedef struct cubemmi_scaled_part {
    const cubemmi_recipe *recipe;
    const float *values;
    float limit; /* on each value's error */
} cubemmi_scaled_part;

typedef struct cubemmi_attempt {
    cubemmi_affine affine, refit; /* the one tried, and the best for the codes that it gave */
    float error, refit_error;     /* squared and summed */
    float worst;                  /* error of a value, or the limit if that is more */
} cubemmi_attempt;

CUBEMMI_HOST bool cubemmi_is_better(const cubemmi_attempt *a, const cubemmi_attempt *b) {
    return a->worst != b->worst ? a->worst < b->worst : a->error < b->error;
}

/* Between the two least codes, where it is widest. */
CUBEMMI_HOST float cubemmi_widest_gap(const cubemmi_recipe *recipe) {
    return recipe->levels ? (float)(recipe->levels[1] - recipe->levels[0]) : 1;
}

CUBEMMI_HOST float cubemmi_error_limit(const cubemmi_recipe *recipe, float peak) {
    const float half = cubemmi_widest_gap(recipe) / 2, unmatched = (float)-(recipe->least + recipe->most);
    return cubemmi_magnitude(peak) *
           (recipe->least ? (unmatched > half ? unmatched : half) / (float)-recipe->least : 1 / (float)recipe->most);
}

/* Rounds 16 values. Each loop is one that compilers vectorise. */
CUBEMMI_FORCE_INLINE void cubemmi_round_to_codes(const cubemmi_recipe *recipe, const float *values,
                                                 cubemmi_affine affine, int *places, float *codes) {
    const float inverse = affine.scale != 0 ? 1 / affine.scale : 0, least = (float)recipe->least,
                most = (float)recipe->most;
    float ratios[CUBEMMI_LEAST_PART];
    for (int i = 0; i < CUBEMMI_LEAST_PART; i++) {
        const float ratio = (values[i] - affine.offset) * inverse, raised = ratio > least ? ratio : least;
        ratios[i] = raised < most ? raised : most;
    }
    int steps[CUBEMMI_LEAST_PART] = {0};
    for (int i = 0; i < CUBEMMI_LEAST_PART; i++) places[i] = 0;
    if (!recipe->levels)
        for (int i = 0; i < CUBEMMI_LEAST_PART; i++) places[i] = steps[i] = (int)(ratios[i] + (0.5F - least));
    for (const int8_t *level = recipe->levels; level && *level < recipe->most; level++) {
        const int gap = level[1] - level[0];
        const float middle = (float)(level[0] + level[1]) / 2;
        for (int i = 0; i < CUBEMMI_LEAST_PART; i++) {
            const int passed = -(ratios[i] > middle);
            places[i] -= passed;
            steps[i] += gap & passed;
        }
    }
    for (int i = 0; i < CUBEMMI_LEAST_PART; i++) codes[i] = (float)steps[i] + least;
}

/* Sums over a part, of codes q and errors e. */
typedef struct cubemmi_moments {
    float q, qq, e, eq, ee;
} cubemmi_moments;

/* Least squares. Depths that have factors cannot be negative. */
CUBEMMI_HOST void cubemmi_refit(const cubemmi_recipe *recipe, cubemmi_moments sum, cubemmi_attempt *attempt) {
    const float count = (float)recipe->under, spread = count * sum.qq - sum.q * sum.q;
    float shift = recipe->least || spread <= 0 ? 0 : (sum.qq * sum.e - sum.q * sum.eq) / spread;
    if (recipe->most_factor > 1 && attempt->affine.offset + shift > 0) shift = -attempt->affine.offset;
    const float pull = sum.eq - shift * sum.q, growth = sum.qq > 0 ? pull / sum.qq : 0;
    attempt->refit = cubemmi_make_affine(attempt->affine.scale + growth, attempt->affine.offset + shift);
    attempt->refit_error = sum.ee - shift * (2 * sum.e - count * shift) - growth * pull;
}

/* Gives the codes too, unless `found` is NULL. */
CUBEMMI_OUTLINED cubemmi_attempt cubemmi_try_scale(const cubemmi_scaled_part *part, cubemmi_affine affine,
                                                   uint8_t *found) {
    enum { LANES = 4 };
    float q[LANES] = {0}, qq[LANES] = {0}, e[LANES] = {0}, eq[LANES] = {0}, ee[LANES] = {0}, worst[LANES] = {0};
    cubemmi_attempt attempt = CUBEMM_ZERO;
    for (int first = 0; first < part->recipe->under; first += CUBEMMI_LEAST_PART) {
        const float *const values = part->values + first;
        int places[CUBEMMI_LEAST_PART];
        float codes[CUBEMMI_LEAST_PART];
        cubemmi_round_to_codes(part->recipe, values, affine, places, codes);
        for (int i = 0; found && i < CUBEMMI_LEAST_PART; i++) found[first + i] = (uint8_t)places[i];
        for (int row = 0; row < CUBEMMI_LEAST_PART; row += LANES)
            for (int i = 0; i < LANES; i++) {
                const float code = codes[row + i], error = values[row + i] - (code * affine.scale + affine.offset);
                const float size = cubemmi_magnitude(error);
                q[i] += code, qq[i] += code * code;
                e[i] += error, eq[i] += error * code, ee[i] += error * error;
                worst[i] = size > worst[i] ? size : worst[i];
            }
    }
    cubemmi_moments sum = CUBEMM_ZERO;
    attempt.worst = part->limit;
    for (int i = 0; i < LANES; i++) {
        sum.q += q[i], sum.qq += qq[i], sum.e += e[i], sum.eq += eq[i], sum.ee += ee[i];
        attempt.worst = worst[i] > attempt.worst ? worst[i] : attempt.worst;
    }
    attempt.affine = affine;
    attempt.error = sum.ee;
    cubemmi_refit(part->recipe, sum, &attempt);
    return attempt;
}

/* The best scale and offset, as any f32s. The plain ones put the extremes on the outermost codes; the search moves
 * those `reach` quarters of a gap in, and half as far out, and refits whatever codes it finds there. */
CUBEMMI_OUTLINED cubemmi_affine cubemmi_search_part(const cubemmi_scaled_part *part, int reach) {
    const cubemmi_recipe *const recipe = part->recipe;
    const float peak = cubemmi_peak_of(part->values, recipe->under);
    float low = recipe->most_factor > 1 ? 0 : cubemmi_largest_scale(CUBEMM_F16), high = part->values[0];
    for (int i = 0; !recipe->least && i < recipe->under; i++) {
        low = part->values[i] < low ? part->values[i] : low;
        high = part->values[i] > high ? part->values[i] : high;
    }
    const float top = (float)(recipe->least ? -recipe->least : recipe->most);
    const float span = !recipe->least ? high - low : recipe->least == -recipe->most ? cubemmi_magnitude(peak) : -peak;
    const cubemmi_affine plain = cubemmi_make_affine(span / top, recipe->least ? 0 : low);
    if (!reach || cubemmi_magnitude(span) < 1e-12F) return plain; /* no f16 is so small, and inverses might overflow */
    cubemmi_attempt best = cubemmi_try_scale(part, plain, NULL);
    for (int side = 0; side < (recipe->levels ? 2 : 1); side++)
        for (int quarters = -reach; quarters <= reach / 2; quarters++) {
            const float end = (side ? (float)recipe->most : top) + cubemmi_widest_gap(recipe) * (float)quarters / 4;
            if (end < top * 0.7F) continue;
            const float scale = (side ? -span : span) / end;
            const float offset = recipe->least ? 0 : quarters % 2 ? low : high - scale * top;
            const cubemmi_attempt rough = cubemmi_try_scale(part, cubemmi_make_affine(scale, offset), NULL);
            if (rough.refit_error >= best.error) continue;
            const cubemmi_attempt attempt = cubemmi_try_scale(part, rough.refit, NULL);
            if (cubemmi_is_better(&attempt, &best)) best = attempt;
        }
    return best.affine;
}

/* Stores the unit under which the largest of the parts' scales or depths gets the outermost factor. */
CUBEMMI_HOST float cubemmi_store_unit(const cubemmi_recipe *recipe, uint8_t *target, const float *wanted) {
    const int factor = recipe->least_factor < 0 ? recipe->least_factor : recipe->most_factor;
    const float code = (float)cubemmi_max(-recipe->least, recipe->most);
    const cubemmi_top alone = {1, 1 + cubemmi_widest_gap(recipe) / 2 / code};
    return cubemmi_store_scale(CUBEMM_F16, target, cubemmi_peak_of(wanted, recipe->values / recipe->under),
                               factor == 1 ? alone : cubemmi_integer_top(factor));
}

/* The factors next to wanted / unit. A unit among f16's least numbers cannot shrink with the values, so more are tried.
 */
CUBEMMI_HOST cubemmi_interval cubemmi_factors_near(const cubemmi_recipe *recipe, float wanted, float unit) {
    const cubemmi_interval only = {1, 2};
    if (recipe->most_factor == 1) return only;
    const int nearest = cubemmi_nearest_code(wanted, unit, recipe->least_factor, recipe->most_factor);
    const int reach = unit == 0 ? 0 : cubemmi_magnitude(unit) <= 1.0F / (1 << 20) ? 7 : 1;
    const cubemmi_interval factors = {cubemmi_max(nearest - reach, recipe->least_factor),
                                      cubemmi_min(nearest + reach, recipe->most_factor) + 1};
    return factors;
}

/* Returns the worst error, or the limit if that is more. */
CUBEMMI_OUTLINED float cubemmi_fit_parts(cubemmi_fitted *fit, cubemmi_scaled_part block, int reach) {
    const cubemmi_recipe *const recipe = block.recipe;
    const int parts = recipe->values / recipe->under;
    float scales[sizeof fit->factors], depths[sizeof fit->factors], worst = block.limit;
    cubemmi_scaled_part part = block;
    for (int i = 0; i < parts; i++, part.values += recipe->under) {
        const cubemmi_affine affine = cubemmi_search_part(&part, reach);
        scales[i] = affine.scale, depths[i] = 0 - affine.offset;
    }
    const float unit = cubemmi_store_unit(recipe, fit->unit, scales),
                depth_unit = cubemmi_store_unit(recipe, fit->depth_unit, depths);
    part = block;
    for (int i = 0; i < parts; i++, part.values += recipe->under) {
        const cubemmi_interval factors = cubemmi_factors_near(recipe, scales[i], unit),
                               deep = cubemmi_factors_near(recipe, depths[i], depth_unit);
        cubemmi_attempt best = CUBEMM_ZERO;
        best.worst = FLT_MAX;
        for (int64_t factor = factors.first; factor < factors.end; factor++)
            for (int64_t depth = deep.first; depth < deep.end; depth++) {
                const cubemmi_attempt attempt = cubemmi_try_scale(
                    &part, cubemmi_make_affine(unit * (float)factor, -depth_unit * (float)depth), NULL);
                if (!cubemmi_is_better(&attempt, &best)) continue;
                best = attempt;
                fit->factors[i] = (uint8_t)(factor - recipe->least_factor);
                fit->depths[i] = (uint8_t)depth;
            }
        (void)cubemmi_try_scale(&part, best.affine, fit->codes + i * recipe->under);
        worst = best.worst > worst ? best.worst : worst;
    }
    return worst;
}

/* Rounding the scales that were found can take a value beyond the limit. The plain ones then get their turn. */
CUBEMMI_OUTLINED cubemmi_fitted cubemmi_fit_block(const cubemmi_recipe *recipe, const float *values) {
    const float peak = cubemmi_peak_of(values, recipe->values);
    cubemmi_fitted fit = CUBEMM_ZERO, plain = CUBEMM_ZERO;
    if (!cubemmi_is_finite(peak)) {
        (void)cubemmi_store_bits(CUBEMM_F16, fit.unit, cubemmi_round_to_f16(peak));
        return fit;
    }
    const cubemmi_scaled_part block = {recipe, values, cubemmi_error_limit(recipe, peak)};
    const float worst = cubemmi_fit_parts(&fit, block, 8);
    return worst > block.limit * 1.005F && cubemmi_fit_parts(&plain, block, 0) < worst ? plain : fit;
}

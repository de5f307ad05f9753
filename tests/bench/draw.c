#include "draw.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* From 0 up to 1. */
static double next_fraction(uint64_t *state) {
    *state = (*state ^ *state >> 29) * UINT64_C(6364136223846793005) + 1;
    *state = (*state ^ *state >> 32) * UINT64_C(6364136223846793005) + 1;
    return ldexp((double)(*state >> 11), -53);
}

static uint64_t mix_in(uint64_t state, const char *text) {
    for (; text && *text; text++) state = state * 131 + (uint8_t)*text;
    return state;
}

static void draw_word(char word[WORD_SIZE], const char *list, uint64_t *state) {
    char next[WORD_SIZE];
    for (int seen = 1; take_word(&list, next); seen++)
        if (next_fraction(state) * seen < 1) memcpy(word, next, WORD_SIZE);
}

static void draw_size(char size[WORD_SIZE], const char *ranges, uint64_t *state) {
    for (const char *at = strchr(ranges, '*'); *at;) {
        char *end;
        const long least = strtol(at + 1, &end, 10), most = *end == '-' ? strtol(end + 1, &end, 10) : least;
        if (least < 1 || most < least || (*end && *end != 'x')) die("'%s' is not a size with ranges", ranges);
        const double extent = (double)least * pow(((double)most + 1) / (double)least, next_fraction(state));
        append(size, WORD_SIZE, "%.0f%s", floor(extent), *end ? "x" : "");
        at = end;
    }
}

int count_draws(const char *size) {
    char *end;
    const long count = strtol(size, &end, 10);
    return *end == '*' ? (int)count : 0;
}

void draw_family(bench_draw *draw, const bench_family *family, uint64_t seed, int index) {
    uint64_t state = mix_in(mix_in(seed << 20 | (uint64_t)index, family->sizes), family->traits);
    char word[WORD_SIZE];
    *draw = (bench_draw){.family = {family->group, draw->size, NULL, draw->type, draw->layout, draw->traits}};
    draw_size(draw->size, family->sizes, &state);
    draw_word(draw->type, family->types, &state);
    draw_word(draw->layout, family->layouts, &state);
    for (const char *traits = family->traits; take_word(&traits, word);)
        if (!strchr(word, '?') || next_fraction(&state) < 0.5)
            append(draw->traits, sizeof draw->traits, "%s%.*s", *draw->traits ? "," : "", (int)strcspn(word, "?"),
                   word);
}

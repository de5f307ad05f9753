/* Shapes that are drawn from ranges, so that tuning cannot fit a list. */
#ifndef BENCH_DRAW_H
#define BENCH_DRAW_H
#include "shape.h"

/* A family of one shape, and the words that it points to. */
typedef struct bench_draw {
    bench_family family;
    char size[WORD_SIZE], type[WORD_SIZE], layout[WORD_SIZE], traits[LINE_SIZE];
} bench_draw;

/* 0 for a size that is not drawn. */
int count_draws(const char *size);

/* The family has one size. A draw depends on nothing but these arguments. */
void draw_family(bench_draw *draw, const bench_family *family, uint64_t seed, int index);
#endif

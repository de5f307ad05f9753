// cubemm against a loop that the compiler vectorises, for a target that has no other library. From the repository's
// root:
//
//     clang --target=wasm32-wasi -O2 -msimd128 -I. tests/bench/loop/main.c tests/implementation.c -o loop.wasm
//     tests/targets/run-wasm loop.wasm
#define _POSIX_C_SOURCE 200809L
#include "cubemm.h"
#include <stdio.h>
#include <time.h>

enum { SIDE = 256, ROUNDS = 200 };

static float lhs[SIDE][SIDE], rhs[SIDE][SIDE], ours[SIDE][SIDE], theirs[SIDE][SIDE];

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* An engine optimises a function only for its later calls. */
static __attribute__((noinline)) void multiply_by_loop(void) {
    for (int row = 0; row < SIDE; row++) {
        for (int col = 0; col < SIDE; col++) theirs[row][col] = 0;
        for (int k = 0; k < SIDE; k++)
            for (int col = 0; col < SIDE; col++) theirs[row][col] += lhs[row][k] * rhs[k][col];
    }
}

int main(void) {
    const double operations = 2.0 * SIDE * SIDE * SIDE;
    double our_time = 1e9, their_time = 1e9;
    for (int i = 0; i < SIDE * SIDE; i++)
        lhs[i / SIDE][i % SIDE] = (float)(i % 7), rhs[i / SIDE][i % SIDE] = (float)(i % 5);
    for (int round = 0; round < ROUNDS; round++) {
        const double start = now();
        if (cubemm_matmul(cubemm_row_major(lhs, CUBEMM_F32, SIDE, SIDE), cubemm_row_major(rhs, CUBEMM_F32, SIDE, SIDE),
                          cubemm_row_major(ours, CUBEMM_F32, SIDE, SIDE), NULL))
            return 1;
        const double middle = now();
        multiply_by_loop();
        const double end = now();
        if (middle - start < our_time) our_time = middle - start;
        if (end - middle < their_time) their_time = end - middle;
    }
    for (int i = 0; i < SIDE * SIDE; i++)
        if (ours[i / SIDE][i % SIDE] != theirs[i / SIDE][i % SIDE]) return 1;
    printf("GFLOP/s: cubemm %.1f, the loop %.1f; ratio %.2f\n", operations / our_time / 1e9,
           operations / their_time / 1e9, their_time / our_time);
    return 0;
}

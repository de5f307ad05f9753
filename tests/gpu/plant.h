/* Trouble for the self-test, in whichever kernel has the value of one of these variables in its name. */
#ifndef GPU_PLANT_H
#define GPU_PLANT_H
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static inline bool is_planted(const char *variable, const char *kernel) {
    const char *const words = getenv(variable);
    return words && strstr(kernel, words);
}

/* Returns whether the device is to report a fault. */
static inline bool meet_trouble(const char *kernel) {
    if (is_planted("PLANT_CRASH", kernel)) abort();
    if (is_planted("PLANT_HANG", kernel)) {
        printf("process %ld hangs\n", (long)getpid());
        fflush(stdout);
        for (;;) pause();
    }
    return is_planted("PLANT_FAULT", kernel);
}
#endif

/* A library whose default pool has run can be unloaded, at once or when that has ended by itself, and leaves no thread
 * behind. Linux only. */
#include <dirent.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SIDE = 256, ROW_MAJOR = 101, PLAIN = 111 };

typedef void sgemm(int layout, int trans_a, int trans_b, int m, int n, int k, float alpha, const float *a, int lda,
                   const float *b, int ldb, float beta, float *c, int ldc);

static void require(bool condition, const char *what) {
    if (condition) return;
    printf("FAILED: %s\n", what);
    exit(EXIT_FAILURE);
}

static int count_threads(void) {
    DIR *const tasks = opendir("/proc/self/task");
    int count = 0;
    require(tasks, "cannot list the threads");
    for (const struct dirent *entry; (entry = readdir(tasks));) count += entry->d_name[0] != '.';
    closedir(tasks);
    return count;
}

int main(int count, char **arguments) {
    static float a[SIDE * SIDE] = {3}, c[SIDE * SIDE];
    require(count == 2 && !setenv("OMP_NUM_THREADS", "2", true), "wants the library's path");
    for (int round = 0; round < 3; round++) {
        void *const library = dlopen(arguments[1], RTLD_NOW);
        require(library, "cannot load the library");
        const void *const address = dlsym(library, "cblas_sgemm");
        sgemm *multiply;
        memcpy(&multiply, &address, sizeof multiply);
        multiply(ROW_MAJOR, PLAIN, PLAIN, SIDE, SIDE, SIDE, 1, a, SIDE, a, SIDE, 1, c, SIDE);
        require(c[0] == 9.0F * (float)(round + 1), "a wrong product");
        require(count_threads() == 2, "the pool has no thread");
        for (int waits = 0; round == 1 && count_threads() > 1; waits++) {
            require(waits < 30000, "an idle pool stays");
            usleep(1000);
        }
        require(!dlclose(library) && !dlopen(arguments[1], RTLD_NOW | RTLD_NOLOAD), "it stays loaded");
        /* The kernel lists a thread for a moment after it is joined. */
        for (int waits = 0; count_threads() > 1 && waits < 500; waits++) usleep(1000);
        require(count_threads() == 1, "a thread outlives the library");
    }
    return EXIT_SUCCESS;
}

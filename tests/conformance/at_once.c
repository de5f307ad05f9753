#include "at_once.h"
#include "report.h"

void run_in_turn(void *phases, cubemm_task *task, void *argument, int count) {
    while (count--) task(argument, count);
    if (phases) ++*(int64_t *)phases;
}

#if HAS_THREADS
#include <pthread.h>

enum { MOST_TASKS = 64 };

typedef struct started_task {
    cubemm_task *task;
    void *argument;
    int index;
    pthread_t thread;
} started_task;

static void *enter_task(void *argument) {
    const started_task *const started = argument;
    started->task(started->argument, started->index);
    return NULL;
}
#endif

void run_at_once(void *phases, cubemm_task *task, void *argument, int count) {
#if HAS_THREADS
    started_task tasks[MOST_TASKS];
    if (count > MOST_TASKS) report_fatal("there are too many tasks");
    for (int i = 0; i < count; i++) {
        tasks[i] = (started_task){.task = task, .argument = argument, .index = i};
        if (pthread_create(&tasks[i].thread, NULL, enter_task, &tasks[i])) report_fatal("no more threads");
    }
    for (int i = 0; i < count; i++) pthread_join(tasks[i].thread, NULL);
    if (phases) ++*(int64_t *)phases;
#else
    run_in_turn(phases, task, argument, count);
#endif
}

/* The benchmark: see docs/benchmark.md, or run it with --help. */
#define _POSIX_C_SOURCE 200809L
#include "report.h"
#include "timing.h"
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void list_shapes(const bench_shapes *shapes) {
    for (int i = 0; i < shapes->count; i++) {
        const bench_shape_words words = shape_words(&shapes->items[i]);
        printf("%-10s %s\n", shapes->items[i].group, words.whole);
    }
}

static void require_peers(const bench_machine *machine, const char *peers) {
    for (char name[WORD_SIZE]; take_word(&peers, name);) {
        bool found = !strcmp(name, "none");
        for (int peer = 0; peer < machine->peers; peer++) found |= !strcmp(name, machine->peer_names[peer]);
        if (!found) die("there is no peer '%s' here", name);
    }
}

static char *allocate_arena(const bench_machine *machine, const bench_shapes *shapes, bool tiny) {
    size_t bytes = 0;
    for (int i = 0; i < shapes->count; i++) {
        const bench_work work = size_work(&shapes->items[i], machine->cache_bytes, tiny);
        if (work_bytes(&work) > bytes) bytes = work_bytes(&work);
    }
    return backend_allocate(bytes);
}

/* A terminal sees each shape, on a line that the next output overwrites; a log sees each group. */
static void show_progress(const bench_shapes *shapes, int index, double seconds) {
    const bench_shape *const shape = &shapes->items[index];
    const bool terminal = isatty(STDERR_FILENO);
    if (terminal || !index || strcmp(shape->group, shape[-1].group))
        fprintf(stderr, "[%d/%d, %.0f s] %s%s", index + 1, shapes->count, seconds, shape->group,
                terminal ? "\033[K\r" : "\n");
}

typedef struct bench_request {
    const bench_settings *settings;
    const bench_shapes *shapes;
    bench_report *report;
    double start;
} bench_request;

static void measure_shapes(int first, void *context) {
    static bench_answer answer;
    const bench_request *const request = context;
    const bench_settings *const settings = request->settings;
    const bench_shapes *const shapes = request->shapes;
    const bench_machine machine = backend_open(settings);
    require_peers(&machine, settings->peers);
    if (settings->tuning_seconds > 0 && !machine.tune) die("only a GPU can be tuned");
    char *const arena = allocate_arena(&machine, shapes, settings->tiny);
    report_machine(request->report, &machine);
    for (int i = first; i < shapes->count; i++) {
        show_progress(shapes, i, clock_seconds() - request->start);
        watch_shape(i, &shapes->items[i]);
        bench_work work = size_work(&shapes->items[i], machine.cache_bytes, settings->tiny);
        place_work(&work, arena);
        if (has_arrays(&work)) machine.fill_arrays(&work);
        pose_work(&work, &answer);
        const bench_field field = gather_field(&machine, settings, &answer);
        race(&machine, &work, field.contenders, field.count, settings->seconds);
        watch_nothing();
        report_field(request->report, &work.shape, &field);
        finish_shape();
        free(field.contenders);
    }
}

static int run_benchmark(const bench_settings *settings, const bench_shapes *shapes) {
    bench_request request = {settings, shapes, open_report(settings), clock_seconds()};
    const bench_course course = supervise(settings, measure_shapes, &request);
    close_report(request.report, shapes->count, &course);
    if (request.report->faults || course.culprits) return EXIT_WRONG_RESULT;
    return course.ending == ENDING_STUCK      ? EXIT_CANNOT_RUN
           : course.ending == ENDING_DEADLINE ? EXIT_CUT_SHORT
                                              : EXIT_SUCCESS;
}

int main(int count, char **arguments) {
    const bench_settings settings = parse_settings(count, arguments, backend_catalogue->default_timeout);
    const bench_shapes shapes = choose_shapes(backend_catalogue, &settings);
    int status = EXIT_SUCCESS;
    if (settings.list)
        list_shapes(&shapes);
    else
        status = run_benchmark(&settings, &shapes);
    free(shapes.items);
    return status;
}

/* Either vendor's public functions, with a table that is made at run time. */

#include "gpu/host/calls.h"
#include "problem/blas.h"
#include "tests/vendor.h"
#include <pthread.h>
#include <stdlib.h>

#if !defined(TEST_REAL_RUNTIME)
/* C cannot call a kernel without knowing the type of its argument. */
static void emulator_run_repack(const void *argument) {
    cubemmi_repack(*(const cubemmi_repack_arguments *)argument);
}

static void emulator_run_quantizing(const void *argument) {
    cubemmi_quantize_rows(*(const cubemmi_quantizing *)argument);
}

static void emulator_run_rescaling(const void *argument) {
    cubemmi_rescale(*(const cubemmi_rescaling *)argument);
}

static void emulator_run_finish(const void *argument) {
    cubemmi_finish(*(const cubemmi_finish_arguments *)argument);
}

static cubemm_status cubemmi_launch(cubemmi_function function, void *argument, cubemmi_launch_shape shape,
                                    const cubemmi_gpu *gpu, const cubemm_options *options) {
    (void)gpu;
    if (function == (cubemmi_function)cubemmi_repack)
        return emulator_launch_body(emulator_run_repack, argument, shape, options);
    if (function == (cubemmi_function)cubemmi_quantize_rows)
        return emulator_launch_body(emulator_run_quantizing, argument, shape, options);
    if (function == (cubemmi_function)cubemmi_rescale)
        return emulator_launch_body(emulator_run_rescaling, argument, shape, options);
    if (function == (cubemmi_function)cubemmi_finish)
        return emulator_launch_body(emulator_run_finish, argument, shape, options);
    return CUBEMMI_FAIL(options->error, CUBEMM_BACKEND_ERROR, "the emulator does not know this pass");
}
#endif

#define EMULATOR_ROW_NAME(...) CUBEMMI_ROW_NAME(__VA_ARGS__),
#define EMULATOR_ROW_BLUEPRINT(...) CUBEMMI_ROW_BLUEPRINT(__VA_ARGS__),

static cubemmi_entry *emulator_entries;
static int emulator_entry_count, emulator_catalogued;
static pthread_once_t emulator_table_once = PTHREAD_ONCE_INIT;

/* An invalid row ends the program, as it would end a real build. */
static void emulator_fill_table(const cubemm_blueprint *blueprints, const char *const *names, int count) {
    cubemm_error error;
    /* A real table never changes, so the memo knows one by its address. */
    for (uint64_t set = 0; set < CUBEMMI_MEMO_SETS; set++) memset(cubemmi_set_for(set), 0, sizeof(cubemmi_memo_set));
    free(emulator_entries);
    emulator_entries = calloc((size_t)count, sizeof *emulator_entries);
    emulator_entry_count = count;
    emulator_catalogued = names ? 0 GPU_CATALOGUE(CUBEMMI_ONE_MORE) : 0;
    if (!emulator_entries) abort();
    for (int i = 0; i < count; i++) {
        const cubemm_kernel kernel = {.name = names ? names[i] : "the given blueprint", .blueprint = blueprints[i]};
        const cubemmi_device device = cubemmi_unlimited_device(kernel.blueprint.plane_size);
        if (cubemmi_enforce(cubemmi_validate(kernel.blueprint, device), kernel.name, &error) != CUBEMM_OK) {
            fprintf(stderr, "emulator: %s\n", error.message);
            exit(EXIT_FAILURE);
        }
        emulator_entries[i] = (cubemmi_entry){.kernel = kernel, .config = cubemmi_expand(kernel.blueprint)};
    }
}

static void emulator_use_catalogue(void) {
    static const char *const names[] = {GPU_ROWS(EMULATOR_ROW_NAME)};
    const cubemm_blueprint blueprints[] = {GPU_ROWS(EMULATOR_ROW_BLUEPRINT)};
    emulator_fill_table(blueprints, names, (int)(sizeof names / sizeof *names));
}

static cubemmi_table cubemmi_gpu_table(void) {
    pthread_once(&emulator_table_once, emulator_use_catalogue);
    const cubemmi_table table = {GPU_BACKEND, emulator_entries, emulator_entry_count, emulator_catalogued, 0};
    return table;
}

void emulator_use_blueprints(const cubemm_blueprint *blueprints, int count) {
    pthread_once(&emulator_table_once, emulator_use_catalogue);
    if (count > 0)
        emulator_fill_table(blueprints, NULL, count);
    else
        emulator_use_catalogue();
}

#include "gpu/host/public.inc"

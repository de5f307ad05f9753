/* Either vendor's timing.h. An event is a reading of the clock that runtime.h keeps. */

#include <stdlib.h>

typedef double *cubemmi_event;

CUBEMMI_HOST cubemm_status cubemmi_is_captured(bool *captured, const cubemm_options *options) {
    (void)options;
    *captured = false;
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_synchronize(void *stream, cubemm_error *error) {
    (void)stream, (void)error;
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_allocate_zeros(char **memory, size_t bytes, const cubemm_options *options) {
    *memory = emulator_allocate(bytes);
    if (!*memory) return CUBEMMI_FAIL(options->error, CUBEMM_OUT_OF_MEMORY, "the emulator has no more memory");
    memset(*memory, 0, bytes);
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_release_memory(void *memory, cubemm_error *error) {
    (void)error;
    emulator_release(memory);
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_upload(void *to, const void *from, size_t bytes, const cubemm_options *options) {
    (void)options;
    memcpy(to, from, bytes);
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_create_event(cubemmi_event *event, cubemm_error *error) {
    *event = malloc(sizeof **event);
    return *event ? CUBEMM_OK : CUBEMMI_FAIL(error, CUBEMM_OUT_OF_MEMORY, "the emulator has no more events");
}

CUBEMMI_HOST cubemm_status cubemmi_destroy_event(cubemmi_event event, cubemm_error *error) {
    (void)error;
    free(event);
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_record_event(cubemmi_event event, const cubemm_options *options) {
    (void)options;
    *event = emulator_advance_clock(0);
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_seconds_between(double *seconds, cubemmi_event first, cubemmi_event last,
                                                   cubemm_error *error) {
    (void)error;
    *seconds = *last - *first;
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_pause(int microseconds, const cubemmi_gpu *gpu, const cubemm_options *options) {
    (void)gpu, (void)options;
    emulator_advance_clock(1e-6 * microseconds);
    return CUBEMM_OK;
}

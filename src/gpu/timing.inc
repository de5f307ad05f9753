/* What only a tuning call needs of the runtime: memory, events, and waiting. */

typedef CUBEMMI_RUNTIME(Event_t) cubemmi_event;
typedef CUBEMMI_RUNTIME(Stream_t) cubemmi_stream;

/* The default stream fails to answer while a stream that it would wait for is captured. */
CUBEMMI_HOST cubemm_status cubemmi_is_captured(bool *captured, const cubemm_options *options) {
    enum CUBEMMI_RUNTIME(StreamCaptureStatus) capture = CUBEMMI_RUNTIME(StreamCaptureStatusNone);
    const CUBEMMI_RUNTIME(Error_t) result =
        CUBEMMI_RUNTIME(StreamIsCapturing)((cubemmi_stream)options->stream, &capture);
    *captured =
        result == CUBEMMI_RUNTIME(ErrorStreamCaptureImplicit) || capture != CUBEMMI_RUNTIME(StreamCaptureStatusNone);
    return *captured ? CUBEMM_OK : cubemmi_check(result, "to examine the stream", options->error);
}

CUBEMMI_HOST cubemm_status cubemmi_synchronize(void *stream, cubemm_error *error) {
    return CUBEMMI_CALL_RUNTIME(StreamSynchronize((cubemmi_stream)stream), "to finish the stream's work", error);
}

/* Even after a failure, there may be memory to release. */
CUBEMMI_HOST cubemm_status cubemmi_allocate_zeros(char **memory, size_t bytes, const cubemm_options *options) {
    void *allocated = NULL;
    CUBEMMI_TRY(CUBEMMI_CALL_RUNTIME(Malloc(&allocated, bytes), "to allocate memory to tune in", options->error));
    *memory = (char *)allocated;
    return CUBEMMI_CALL_RUNTIME(MemsetAsync(allocated, 0, bytes, (cubemmi_stream)options->stream), "to clear memory",
                                options->error);
}

CUBEMMI_HOST cubemm_status cubemmi_release_memory(void *memory, cubemm_error *error) {
    return CUBEMMI_CALL_RUNTIME(Free(memory), "to free memory", error);
}

/* Returns once the host's memory has been read. */
CUBEMMI_HOST cubemm_status cubemmi_upload(void *to, const void *from, size_t bytes, const cubemm_options *options) {
    CUBEMMI_TRY(CUBEMMI_CALL_RUNTIME(
        MemcpyAsync(to, from, bytes, CUBEMMI_RUNTIME(MemcpyHostToDevice), (cubemmi_stream)options->stream),
        "to copy to the device", options->error));
    return cubemmi_synchronize(options->stream, options->error);
}

CUBEMMI_HOST cubemm_status cubemmi_create_event(cubemmi_event *event, cubemm_error *error) {
    cubemmi_event created = NULL;
    CUBEMMI_TRY(CUBEMMI_CALL_RUNTIME(EventCreate(&created), "to create an event", error));
    *event = created;
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_destroy_event(cubemmi_event event, cubemm_error *error) {
    return CUBEMMI_CALL_RUNTIME(EventDestroy(event), "to destroy an event", error);
}

CUBEMMI_HOST cubemm_status cubemmi_record_event(cubemmi_event event, const cubemm_options *options) {
    return CUBEMMI_CALL_RUNTIME(EventRecord(event, (cubemmi_stream)options->stream), "to record an event",
                                options->error);
}

CUBEMMI_HOST cubemm_status cubemmi_seconds_between(double *seconds, cubemmi_event first, cubemmi_event last,
                                                   cubemm_error *error) {
    float milliseconds = 0;
    CUBEMMI_TRY(CUBEMMI_CALL_RUNTIME(EventElapsedTime(&milliseconds, first, last), "to time two events", error));
    *seconds = 1e-3 * (double)milliseconds;
    return CUBEMM_OK;
}

/* Holds up the stream for about this long. */
CUBEMMI_HOST cubemm_status cubemmi_pause(int microseconds, const cubemmi_gpu *gpu, const cubemm_options *options) {
    const cubemmi_launch_shape one_unit = {{1, 1, 1}, 1, 1, 0};
    uint32_t clocks = (uint32_t)microseconds * (uint32_t)gpu->device.megahertz;
    return cubemmi_launch((cubemmi_function)cubemmi_idle, &clocks, one_unit, gpu, options);
}

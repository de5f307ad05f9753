/* What every vendor's runtime.h ends with. It remembers what each device offers. */

#define CUBEMMI_CALL_RUNTIME(call, doing, error) cubemmi_check(CUBEMMI_RUNTIME(call), doing, error)

/* A race between threads only repeats the query: the first to finish writes the slot, once. */
#if defined(_MSC_VER)
#include <intrin.h>
#define CUBEMMI_READ_STATE(state) _InterlockedOr(state, 0)
#define CUBEMMI_CHANGE_STATE(state, from, to) (_InterlockedCompareExchange(state, to, from) == (from))
#else
#define CUBEMMI_READ_STATE(state) __atomic_load_n(state, __ATOMIC_ACQUIRE)
#define CUBEMMI_CHANGE_STATE(state, from, to) __sync_bool_compare_and_swap(state, from, to)
#endif

CUBEMMI_HOST cubemm_status cubemmi_current_gpu(cubemmi_gpu *gpu, cubemm_error *error) {
    enum { EMPTY, WRITING, READY, SLOTS = 64 };
    static cubemmi_gpu known[SLOTS];
    static long states[SLOTS];
    memset(gpu, 0, sizeof *gpu);
    CUBEMMI_TRY(CUBEMMI_CALL_RUNTIME(GetDevice(&gpu->ordinal), "to find a device", error));
    const int slot = gpu->ordinal;
    if (slot < SLOTS && CUBEMMI_READ_STATE(&states[slot]) == READY) {
        *gpu = known[slot];
        return CUBEMM_OK;
    }
    CUBEMMI_TRY(cubemmi_query_gpu(gpu, error));
    if (slot < SLOTS && CUBEMMI_CHANGE_STATE(&states[slot], EMPTY, WRITING)) {
        known[slot] = *gpu;
        (void)CUBEMMI_CHANGE_STATE(&states[slot], WRITING, READY);
    }
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_launch_entry(const cubemmi_entry *entry, struct cubemmi_arguments *arguments,
                                                cubemmi_launch_shape shape, const cubemmi_gpu *gpu,
                                                const cubemm_options *options) {
    return cubemmi_launch((cubemmi_function)entry->function, arguments, shape, gpu, options);
}

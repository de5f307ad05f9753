/* Remembers what each device offers. */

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
    CUBEMMI_TRY(cubemmi_current_ordinal(&gpu->ordinal, error));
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

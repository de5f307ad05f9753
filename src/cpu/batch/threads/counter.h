/* A number that threads share. All of them see its changes, and those of other counters, in one order. */
#pragma once

#include "cpu/batch/threads/platform.h"
#include "cpu/tile/compiler.h"

#if CUBEMMI_GNU
typedef struct cubemmi_counter {
    int32_t value;
} cubemmi_counter;

static inline void cubemmi_open_counter(cubemmi_counter *counter) {
    counter->value = 0;
}

static inline int32_t cubemmi_read_counter(cubemmi_counter *counter) {
    return __atomic_load_n(&counter->value, __ATOMIC_SEQ_CST);
}

static inline void cubemmi_set_counter(cubemmi_counter *counter, int32_t value) {
    __atomic_store_n(&counter->value, value, __ATOMIC_SEQ_CST);
}

/* Returns the value from before. */
static inline int32_t cubemmi_add_to_counter(cubemmi_counter *counter, int32_t amount) {
    return __atomic_fetch_add(&counter->value, amount, __ATOMIC_SEQ_CST);
}

static inline void cubemmi_set_bits_of_counter(cubemmi_counter *counter, int32_t bits) {
    (void)__atomic_fetch_or(&counter->value, bits, __ATOMIC_SEQ_CST);
}

enum { CUBEMMI_COUNTERS_ARE_SHARED = 1 };

#else /* C99 has no atomics, so a counter has a lock. It is never closed: an unheld lock owns nothing. */
typedef struct cubemmi_counter {
    int32_t value;
    cubemmi_monitor monitor;
} cubemmi_counter;

static inline void cubemmi_open_counter(cubemmi_counter *counter) {
    counter->value = 0;
    cubemmi_use_monitor(&counter->monitor, CUBEMMI_MONITOR_OPEN);
}

static inline int32_t cubemmi_change_counter(cubemmi_counter *counter, int32_t kept_bits, int32_t amount) {
    cubemmi_use_monitor(&counter->monitor, CUBEMMI_MONITOR_LOCK);
    const int32_t before = counter->value;
    counter->value = (before & kept_bits) + amount;
    cubemmi_use_monitor(&counter->monitor, CUBEMMI_MONITOR_UNLOCK);
    return before;
}

static inline int32_t cubemmi_read_counter(cubemmi_counter *counter) {
    return cubemmi_change_counter(counter, ~0, 0);
}

static inline void cubemmi_set_counter(cubemmi_counter *counter, int32_t value) {
    (void)cubemmi_change_counter(counter, 0, value);
}

static inline int32_t cubemmi_add_to_counter(cubemmi_counter *counter, int32_t amount) {
    return cubemmi_change_counter(counter, ~0, amount);
}

static inline void cubemmi_set_bits_of_counter(cubemmi_counter *counter, int32_t bits) {
    (void)cubemmi_change_counter(counter, ~bits, bits);
}

enum { CUBEMMI_COUNTERS_ARE_SHARED = CUBEMMI_MAX_THREADS > 1 };
#endif

/* Tells the processor that this thread is only spinning. */
static inline void cubemmi_relax(void) {
#if CUBEMMI_HAS_AVX2
    _mm_pause();
#elif CUBEMMI_HAS_NEON
    __asm__ volatile("isb");
#endif
}

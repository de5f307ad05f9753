/* Stacks that take turns on one thread. */
#ifndef EMULATOR_FIBER_H
#define EMULATOR_FIBER_H
#include <stdbool.h>
#include <stddef.h>

#if defined(__SANITIZE_ADDRESS__)
#define EMULATOR_HAS_ASAN
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define EMULATOR_HAS_ASAN
#endif
#endif

/* All zeros stands for the thread's own stack. */
typedef struct emulated_fiber {
    void *context; /* where it stopped */
    const void *stack;
    size_t stack_bytes;
    void (*entry)(void); /* never returns */
} emulated_fiber;

/* Makes the fiber start at `entry`, and abandons whatever it was doing. False if there is no memory for its stack. */
bool emulator_reset_fiber(emulated_fiber *fiber, void (*entry)(void));
void emulator_switch_fiber(emulated_fiber *from, emulated_fiber *to);
#endif

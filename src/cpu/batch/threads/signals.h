/* A signal that is sent to a process goes to any thread that does not block it, so ours block them from their start.
 * They leave open those that their own instructions raise, which would otherwise bypass the program's handlers. */
#pragma once

#include "cpu/tile/compiler.h"

#if CUBEMMI_HAS_THREADS && !defined(_WIN32)
#include <pthread.h>
#include <signal.h>

#if defined(__linux__) /* where strict C hides all this, and it is too late to ask for more */
typedef struct cubemmi_signals {
    uint64_t bits[16];
} cubemmi_signals;

#if defined(__mips__) || defined(__alpha__)
enum { CUBEMMI_ADD_TO_MASK = 1, CUBEMMI_REPLACE_MASK = 3 };
#elif defined(__sparc__)
enum { CUBEMMI_ADD_TO_MASK = 1, CUBEMMI_REPLACE_MASK = 4 };
#else
enum { CUBEMMI_ADD_TO_MASK = 0, CUBEMMI_REPLACE_MASK = 2 };
#endif

CUBEMMI_BEGIN_C
extern int cubemmi_fill_signals(cubemmi_signals *signals) __asm__("sigfillset");
extern int cubemmi_drop_signal(cubemmi_signals *signals, int number) __asm__("sigdelset");
extern int cubemmi_mask_signals(int how, const cubemmi_signals *signals,
                                cubemmi_signals *before) __asm__("pthread_sigmask");
CUBEMMI_END_C
#else
typedef sigset_t cubemmi_signals;
enum { CUBEMMI_ADD_TO_MASK = SIG_BLOCK, CUBEMMI_REPLACE_MASK = SIG_SETMASK };
#define cubemmi_fill_signals sigfillset
#define cubemmi_drop_signal sigdelset
#define cubemmi_mask_signals pthread_sigmask
#endif

/* For this thread, and so for any that it starts. */
static void cubemmi_block_signals(cubemmi_signals *before) {
    static const int faults[] = {SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    cubemmi_signals blocked;
    (void)cubemmi_fill_signals(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) (void)cubemmi_drop_signal(&blocked, faults[i]);
    (void)cubemmi_mask_signals(CUBEMMI_ADD_TO_MASK, &blocked, before);
}

static void cubemmi_restore_signals(const cubemmi_signals *before) {
    (void)cubemmi_mask_signals(CUBEMMI_REPLACE_MASK, before, NULL);
}
#endif

#define _DEFAULT_SOURCE /* for MAP_ANONYMOUS */
#include "fiber.h"
#include <stdint.h>
#include <sys/mman.h>

#if defined(EMULATOR_HAS_ASAN)
#include <sanitizer/asan_interface.h>
#endif

enum { GUARD_BYTES = 64 * 1024, STACK_BYTES = 256 * 1024, CACHE_LINE = 64, STAGGERED_LINES = 1021 };

static emulated_fiber *leaving, *entering;

static void finish_switch(void *fake_stack) {
#if defined(EMULATOR_HAS_ASAN)
    __sanitizer_finish_switch_fiber(fake_stack, &leaving->stack, &leaving->stack_bytes);
#else
    (void)fake_stack;
#endif
}

static void start(void) {
    finish_switch(NULL);
    entering->entry();
}

#if defined(__x86_64__) && defined(__ELF__) && !defined(EMULATOR_UCONTEXT)
enum { SAVED_REGISTERS = 6 };

void emulator_swap_stacks(void **from, void *to);
__asm__(".pushsection .text\n"
        ".globl emulator_swap_stacks\n"
        ".type emulator_swap_stacks, @function\n"
        "emulator_swap_stacks:\n"
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "ret\n"
        ".size emulator_swap_stacks, . - emulator_swap_stacks\n"
        ".popsection");

static void *make_context(char *stack, size_t bytes) {
    uintptr_t *top = (uintptr_t *)(void *)(stack + bytes);
    *--top = 0; /* the end of a backtrace */
    *--top = (uintptr_t)start;
    for (int i = 0; i < SAVED_REGISTERS; i++) *--top = 0;
    return top;
}
#else
/* Portable, but each switch is a system call. */
#include <ucontext.h>

static void emulator_swap_stacks(void **from, void *to) {
    ucontext_t here;
    here.uc_stack = (stack_t){0}; /* or ASan would forget the red zones of the stack that it names */
    *from = &here;
    (void)swapcontext(&here, to);
    *from = NULL;
}

static void *make_context(char *stack, size_t bytes) {
    const size_t usable = (bytes - sizeof(ucontext_t)) / CACHE_LINE * CACHE_LINE;
    ucontext_t *volatile const context = (ucontext_t *)(void *)(stack + usable);
    (void)getcontext(context);
    context->uc_stack.ss_sp = stack;
    context->uc_stack.ss_size = usable;
    context->uc_link = NULL;
    makecontext(context, start, 0);
    return context;
}
#endif

bool emulator_reset_fiber(emulated_fiber *fiber, void (*entry)(void)) {
    static size_t made;
    if (!fiber->stack) {
        char *const mapping = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (mapping == MAP_FAILED || mprotect(mapping + GUARD_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE)) return false;
        fiber->stack = mapping + GUARD_BYTES;
        /* Lanes run the same code, and their frames would otherwise compete for the same sets of the cache. */
        fiber->stack_bytes = STACK_BYTES - made++ * 7 % STAGGERED_LINES * CACHE_LINE;
    }
#if defined(EMULATOR_HAS_ASAN)
    ASAN_UNPOISON_MEMORY_REGION(fiber->stack, fiber->stack_bytes);
#endif
    fiber->entry = entry;
    fiber->context = make_context((char *)(uintptr_t)fiber->stack, fiber->stack_bytes);
    return true;
}

void emulator_switch_fiber(emulated_fiber *from, emulated_fiber *to) {
    void *fake_stack = NULL;
    leaving = from;
    entering = to;
#if defined(EMULATOR_HAS_ASAN)
    __sanitizer_start_switch_fiber(&fake_stack, to->stack, to->stack_bytes);
#endif
    emulator_swap_stacks(&from->context, to->context);
    finish_switch(fake_stack);
}

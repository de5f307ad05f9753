/* A unit's asynchronous copies (cp.async). The destination is poison from the start of one until a wait covers it. */
#ifndef EMULATOR_COPY_H
#define EMULATOR_COPY_H
#include <stdint.h>

void emulator_reset_copies(void);
/* Reads `valid` bytes, and fills the rest of `bytes` with zeros. */
void emulator_copy_async(uint32_t to, const char *from, int bytes, int valid);
void emulator_commit_copies(void);
void emulator_await_copies(int pending_groups);
/* The barrier gets an arrival when the copies started so far have landed. */
void emulator_arrive_after_copies(uint32_t barrier);
#endif

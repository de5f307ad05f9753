/* AMX's instructions, on tiles of 16 rows by 64 bytes. They are written as bytes: older assemblers lack their names,
 * and gcc 12's intrinsics do not say which memory they read. */
#pragma once

#include "cpu/isa/features.h"

#if CUBEMMI_HAS_AMX
/* Each has a VEX prefix, whose third byte holds a third tile and a choice of instruction. */
#define CUBEMMI_AMX(choice, third, opcode, operands) \
    ".byte 0xC4, 0xE2, ((15 - " #third ") << 3) + " #choice ", " #opcode ", " operands

/* Rows start at rax, and are rcx apart. */
#define CUBEMMI_AMX_MOVE(choice, tile, address, stride)                      \
    __asm__ volatile(CUBEMMI_AMX(choice, 0, 0x4B, "(" #tile " << 3) + 4, 8") \
                     :                                                       \
                     : "a"(address), "c"((int64_t)(stride))                  \
                     : "memory")
#define CUBEMMI_AMX_LOAD(tile, address, stride) CUBEMMI_AMX_MOVE(3, tile, address, stride)
#define CUBEMMI_AMX_LOAD_ONCE(tile, address, stride) CUBEMMI_AMX_MOVE(1, tile, address, stride) /* spares level 1 */
#define CUBEMMI_AMX_STORE(tile, address, stride) CUBEMMI_AMX_MOVE(2, tile, address, stride)
#define CUBEMMI_AMX_ZERO(tile) __asm__ volatile(CUBEMMI_AMX(3, 0, 0x49, "0xC0 + (" #tile " << 3)"))

#define CUBEMMI_AMX_DOT(choice, opcode, c, a, b) \
    __asm__ volatile(CUBEMMI_AMX(choice, b, opcode, "0xC0 + (" #c " << 3) + " #a))

/* c += a b, for the types of a form. */
#define CUBEMMI_AMX_MULTIPLY(lhs, rhs, c, a, b)        \
    do {                                               \
        if ((lhs) != CUBEMM_I8 && (lhs) != CUBEMM_U8)  \
            CUBEMMI_AMX_DOT(2, 0x5C, c, a, b);         \
        else if ((lhs) == CUBEMM_I8 && (rhs) == (lhs)) \
            CUBEMMI_AMX_DOT(3, 0x5E, c, a, b);         \
        else if ((lhs) == CUBEMM_I8)                   \
            CUBEMMI_AMX_DOT(2, 0x5E, c, a, b);         \
        else if ((rhs) == CUBEMM_I8)                   \
            CUBEMMI_AMX_DOT(1, 0x5E, c, a, b);         \
        else                                           \
            CUBEMMI_AMX_DOT(0, 0x5E, c, a, b);         \
    } while (0)

static CUBEMMI_MAYBE_UNUSED void cubemmi_amx_configure(void) {
    static const struct {
        uint8_t palette[16];
        uint16_t bytes[16];
        uint8_t rows[16];
    } config = {{1}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};
    __asm__ volatile(CUBEMMI_AMX(0, 0, 0x49, "0") : : "a"(&config) : "memory");
}

/* A thread that holds no tiles is quicker to switch, and may sleep more deeply. */
static CUBEMMI_MAYBE_UNUSED void cubemmi_amx_release(void) {
    __asm__ volatile(CUBEMMI_AMX(0, 0, 0x49, "0xC0"));
}

/* <unistd.h> hides this from strict C. */
CUBEMMI_BEGIN_C
extern long cubemmi_system_call(long number, ...) __asm__("syscall");
CUBEMMI_END_C

/* Linux grants the tiles to the whole process, unless it has a small signal stack. Once it has, it refuses to set up
 * such a stack, so this waits for a product that wants them. */
static CUBEMMI_MAYBE_UNUSED bool cubemmi_amx_is_granted(void) {
    const long arch_prctl = 158, request_state = 0x1023, tile_data = 18;
    static cubemmi_kept_answer kept;
    const uint32_t answer = cubemmi_recall_answer(&kept);
    return (answer ? answer : cubemmi_keep_answer(&kept, !cubemmi_system_call(arch_prctl, request_state, tile_data))) >
           1;
}
#endif

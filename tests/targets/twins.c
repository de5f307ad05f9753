/* Software twins of the instructions of AMX and AVX-VNNI. They run when the CPU traps, so what is tested is the
 * library's own machine code. */
#define _GNU_SOURCE
#include "twins.h"
#include <immintrin.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

enum { ROWS = 16, ROW_BYTES = 64, TILES = 8, XMM_AREA = 160, SAVED_PARTS = 512, YMM_AREA = 576 };

typedef union tile {
    uint8_t bytes[ROWS][ROW_BYTES];
    uint32_t words[ROWS][ROW_BYTES / 4];
} tile;

int requests_for_tiles;
bool refuses_tiles;
static bool has_real_tiles, is_granted;
static __thread tile tiles[TILES];
static __thread bool is_configured;

static void require(bool condition, const char *complaint) {
    if (condition) return;
    (void)fprintf(stderr, "twins: %s\n", complaint);
    abort();
}

void pretend_cpuid(uint32_t number, uint32_t index, uint32_t *eax, uint32_t *ebx, uint32_t *ecx, uint32_t *edx) {
    if (number == 0) memcpy(ebx, "Genu", sizeof *ebx);
    if (number == 7 && index == 1) *eax |= 3U << 4;
    if (number != 7 || index != 0) return;
    if (*edx >> 24 & 1) has_real_tiles = true;
    *eax |= 1;
    *ebx |= 3U << 16 | 3U << 30;
    *ecx |= 1U << 11;
    *edx |= 1U << 22 | 3U << 24;
}

long real_syscall(long number, ...) __asm__("__real_syscall");
long wrapped_syscall(long number, long request, long part) __asm__("__wrap_syscall");
long wrapped_syscall(long number, long request, long part) {
    require(number == 158 && request == 0x1023 && part == 18, "the system call is not the request for tiles");
    __atomic_add_fetch(&requests_for_tiles, 1, __ATOMIC_RELAXED);
    if (refuses_tiles) return -1;
    is_granted = true;
    return has_real_tiles ? real_syscall(number, request, part) : 0;
}

static uint32_t dot_bytes(const uint8_t *a, bool a_is_signed, const uint8_t *b, bool b_is_signed) {
    int sum = 0;
    for (int i = 0; i < 4; i++)
        sum += (a[i] - (a_is_signed ? a[i] / 128 * 256 : 0)) * (b[i] - (b_is_signed ? b[i] / 128 * 256 : 0));
    return (uint32_t)sum;
}

/* The choice's bits say which inputs are signed. */
static void multiply_bytes(tile *c, const tile *a, const tile *b, int choice) {
    for (int row = 0; row < ROWS; row++)
        for (int k = 0; k < ROWS; k++)
            for (int col = 0; col < ROWS; col++)
                c->words[row][col] += dot_bytes(&a->bytes[row][4 * k], choice & 2, &b->bytes[k][4 * col], choice & 1);
}

/* Even and odd elements are summed apart, to nearest, and everything is flushed. The handler's MXCSR is its own. */
__attribute__((target("avx2,fma"))) static void multiply_bf16(tile *c, const tile *a, const tile *b) {
    const __m256i high = _mm256_set1_epi32(-65536);
    _mm_setcsr(0x9FC0);
    for (int at = 0; at < 2 * ROWS; at++) {
        float *const sums = (float *)&c->words[at / 2][at % 2 * 8];
        __m256 even = _mm256_setzero_ps(), odd = even;
        for (int k = 0; k < ROWS; k++) {
            const __m256i x = _mm256_set1_epi32((int)a->words[at / 2][k]),
                          y = _mm256_loadu_si256((const __m256i *)&b->words[k][at % 2 * 8]);
            even = _mm256_fmadd_ps((__m256)_mm256_slli_epi32(x, 16), (__m256)_mm256_slli_epi32(y, 16), even);
            odd = _mm256_fmadd_ps((__m256)(x & high), (__m256)(y & high), odd);
        }
        _mm256_storeu_ps(sums, _mm256_loadu_ps(sums) + (even + odd));
    }
}

static void configure(const uint8_t *config) {
    uint8_t wanted[64] = {1};
    for (int i = 0; i < TILES; i++) wanted[16 + 2 * i] = ROW_BYTES, wanted[48 + i] = ROWS;
    require(memcmp(config, wanted, sizeof wanted) == 0, "the twins have only whole tiles");
    require(!is_configured, "the tiles were not released");
    is_configured = true;
}

/* Returns the instruction's length. */
static int run_on_tiles(const uint8_t *code, const greg_t *registers) {
    const int choice = code[2] & 3, opcode = code[3], operands = code[4];
    tile *const first = &tiles[operands >> 3 & 7], *const second = &tiles[operands & 7],
                *const third = &tiles[~code[2] >> 3 & 7];
    uint8_t *const address = (uint8_t *)registers[REG_RAX];
    require(is_granted, "tiles were used without the system's leave");
    require(is_configured || (opcode == 0x49 && operands == 0), "tiles were used before they were configured");
    if (opcode == 0x4B) {
        require((operands & 0xC7) == 4 && code[5] == 8, "rows are not addressed by rax and rcx");
        for (int row = 0; row < ROWS; row++) {
            uint8_t *const memory = address + row * registers[REG_RCX];
            memcpy(choice == 2 ? memory : first->bytes[row], choice == 2 ? first->bytes[row] : memory, ROW_BYTES);
        }
        return 6;
    }
    if (opcode == 0x5C)
        multiply_bf16(first, second, third);
    else if (opcode == 0x5E)
        multiply_bytes(first, second, third, choice);
    else if (choice == 3)
        memset(first, 0, sizeof *first);
    else if (operands == 0)
        configure(address);
    else
        is_configured = false;
    return 5;
}

/* Of one of a ymm register's words, in the state that the kernel has saved. */
static uint8_t *word_of(uint8_t *state, int number, int word) {
    return state + (word < 4 ? XMM_AREA : YMM_AREA) + 16 * number + word % 4 * 4;
}

static int run_vpdpbusd(const uint8_t *code, uint8_t *state) {
    const int sum = (code[4] >> 3 & 7) + (code[1] & 0x80 ? 0 : 8), a = ~code[2] >> 3 & 15,
              b = (code[4] & 7) + (code[1] & 0x20 ? 0 : 8);
    if (!(state[SAVED_PARTS] & 4)) memset(state + YMM_AREA, 0, 256); /* upper halves that are all zero are not saved */
    state[SAVED_PARTS] |= 6;
    for (int word = 0; word < 8; word++)
        *(uint32_t *)word_of(state, sum, word) +=
            dot_bytes(word_of(state, a, word), false, word_of(state, b, word), true);
    return 5;
}

static void handle_trap(int number, siginfo_t *info, void *context) {
    mcontext_t *const machine = &((ucontext_t *)context)->uc_mcontext;
    const uint8_t *const code = info->si_addr;
    require(number == SIGILL && code[0] == 0xC4 && (code[1] & 31) == 2 && strchr("\x49\x4B\x50\x5C\x5E", code[3]),
            "the instruction has no twin");
    machine->gregs[REG_RIP] +=
        code[3] == 0x50 ? run_vpdpbusd(code, (uint8_t *)machine->fpregs) : run_on_tiles(code, machine->gregs);
}

__attribute__((constructor)) static void catch_traps(void) {
    const struct sigaction action = {.sa_sigaction = handle_trap, .sa_flags = SA_SIGINFO};
    require(sigaction(SIGILL, &action, NULL) == 0, "traps cannot be caught");
}

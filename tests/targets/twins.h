/* Included ahead of the library, this makes any x86 CPU with AVX2 pass for an Intel one with every extension. twins.c
 * carries out the instructions of AMX and AVX-VNNI that the real one refuses. */
#ifndef TARGETS_TWINS_H
#define TARGETS_TWINS_H
#include <stdbool.h>
#include <stdint.h>

#define CUBEMMI_PRETENDED_CPUID(number, index, leaf) \
    pretend_cpuid(number, index, &(leaf)->eax, &(leaf)->ebx, &(leaf)->ecx, &(leaf)->edx)
void pretend_cpuid(uint32_t number, uint32_t index, uint32_t *eax, uint32_t *ebx, uint32_t *ecx, uint32_t *edx);

/* For a program that is linked with --wrap=syscall. */
extern int requests_for_tiles;
extern bool refuses_tiles;
#endif

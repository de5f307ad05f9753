/* The context of the allocator in hooks.c. */
#ifndef UNIT_LEDGER_H
#define UNIT_LEDGER_H
#include <stdbool.h>
#include <stddef.h>

typedef struct ledger {
    int allocations, frees;
    size_t bytes;
    bool refuses;
} ledger;
#endif

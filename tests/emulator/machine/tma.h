/* The copy engine. A load's destination is poison until it lands; a store's source must not change until the wait. */
#ifndef EMULATOR_TMA_H
#define EMULATOR_TMA_H
#include "machine.h"

enum { EMULATOR_MAP_RANK = 5 };

/* The contiguous axis comes first. */
typedef struct emulated_map {
    const char *data;
    int element_size;
    bool to_tf32;
    uint64_t extents[EMULATOR_MAP_RANK], byte_strides[EMULATOR_MAP_RANK - 1];
    int box_bytes, box_rows;
    int swizzle; /* its width in bytes, or 16 for none */
} emulated_map;

typedef struct emulated_box {
    const emulated_map *map;
    int corner[EMULATOR_MAP_RANK];
} emulated_box;

/* The rule of the driver's that the map breaks, or NULL. */
const char *emulator_judge_map(const emulated_map *map);

/* Faults unless the hardware could use the box. */
void emulator_check_box(const emulated_box *box);
/* Both addresses are in one cube, which need not be the unit's own. */
void emulator_load_box(uint32_t to, const emulated_box *box, uint32_t barrier);

void emulator_reset_stores(void);
/* Each store is a group of its own. */
void emulator_store_box(const emulated_box *box, uint32_t from);
void emulator_await_stores(int pending);
/* As a unit exits. */
void emulator_retire_stores(void);
#endif

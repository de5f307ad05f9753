#include "tma.h"
#include "barrier.h"
#include "memory.h"
#include "product.h"
#include <string.h>

enum { VECTOR = 16, BOX_ALIGNMENT = 128, MAX_BOX_EXTENT = 256 };

typedef struct store {
    const emulated_unit *issuer;
    emulated_box box;
    uint32_t from;
    uint64_t digest; /* of the source, when the store began */
} store;

/* The whole cluster's, oldest first. */
static store *stores;
static int store_count, store_capacity;
static int stores_of[EMULATOR_MAX_CLUSTER * EMULATOR_MAX_UNITS];

const char *emulator_judge_map(const emulated_map *map) {
    const int size = map->element_size, swizzle = map->swizzle;
    if (size != 1 && size != 2 && size != 4 && size != 8) return "its elements are not of 1, 2, 4 or 8 bytes";
    if (map->to_tf32 && size != 4) return "only f32 rounds to tf32";
    if (!map->data || (uintptr_t)map->data % VECTOR) return "its data is not aligned to 16 bytes";
    for (int axis = 0; axis < EMULATOR_MAP_RANK; axis++)
        if (map->extents[axis] < 1 || map->extents[axis] > (uint64_t)1 << 32) return "an extent is outside 1..2^32";
    for (int axis = 0; axis < EMULATOR_MAP_RANK - 1; axis++)
        if (map->byte_strides[axis] % VECTOR || map->byte_strides[axis] >> 40)
            return "a stride is not a multiple of 16 bytes below 2^40";
    if (map->box_rows < 1 || map->box_rows > MAX_BOX_EXTENT || map->box_bytes < 1 ||
        map->box_bytes / size > MAX_BOX_EXTENT)
        return "a side of its box is outside 1..256";
    if (map->box_bytes % VECTOR) return "its box's rows are not whole 16-byte vectors";
    if (swizzle != VECTOR && swizzle != 32 && swizzle != 64 && swizzle != 128) return "there is no such swizzle";
    /* The driver takes a narrower box, but its layout is not documented. */
    if (swizzle != VECTOR && map->box_bytes != swizzle) return "its box is not as wide as its swizzle";
    return NULL;
}

void emulator_check_box(const emulated_box *box) {
    const char *const broken = emulator_judge_map(box->map);
    emulator_require_target(EMULATOR_SM90, "TMA");
    if (broken) emulator_fault(emulator.self, "uses a bad tensor map: %s", broken);
    if ((int64_t)box->corner[0] * box->map->element_size % VECTOR)
        emulator_fault(emulator.self, "starts a box at element %d of a row, which is not aligned to 16 bytes",
                       box->corner[0]);
}

static int bytes_of(const emulated_box *box) {
    return box->map->box_bytes * box->map->box_rows;
}

/* The part of a box that lies inside its tensor: rows [first_row, end_row), and of each, bytes [first, end). */
typedef struct overlap {
    int first_row, end_row, first, end;
    char *data; /* at first_row and first */
} overlap;

static int clamp(int64_t value, int limit) {
    return value < 0 ? 0 : value > limit ? limit : (int)value;
}

static overlap overlap_of(const emulated_box *box) {
    const emulated_map *const map = box->map;
    const int64_t col = box->corner[0], row = box->corner[1];
    const overlap none = {0, 0, 0, 0, NULL};
    overlap part = {clamp(-row, map->box_rows), clamp((int64_t)map->extents[1] - row, map->box_rows),
                    clamp(-col * map->element_size, map->box_bytes),
                    clamp(((int64_t)map->extents[0] - col) * map->element_size, map->box_bytes), NULL};
    int64_t offset = col * map->element_size + part.first + (row + part.first_row) * (int64_t)map->byte_strides[0];
    for (int axis = 2; axis < EMULATOR_MAP_RANK; axis++) {
        if (box->corner[axis] < 0 || (uint64_t)box->corner[axis] >= map->extents[axis]) return none;
        offset += box->corner[axis] * (int64_t)map->byte_strides[axis - 1];
    }
    if (part.first_row >= part.end_row || part.first >= part.end) return none;
    part.data = (char *)(uintptr_t)map->data + offset;
    return part;
}

static void check_overlap(const emulated_box *box, overlap part, const char *verb) {
    const size_t rows = (size_t)(part.end_row - part.first_row);
    if (rows)
        emulator_check_global(part.data, (rows - 1) * box->map->byte_strides[0] + (size_t)(part.end - part.first),
                              VECTOR, verb);
}

/* Of a vector, from the box's shared address. */
static ptrdiff_t swizzled_offset(const emulated_map *map, uint32_t address, int row, int byte) {
    return (ptrdiff_t)emulator_swizzle(address + (uint32_t)(row * map->box_bytes + byte), map->swizzle) -
           (ptrdiff_t)address;
}

static void round_to_tf32(unsigned char *memory, int bytes) {
    for (int i = 0; i < bytes; i += 4) {
        uint32_t word;
        memcpy(&word, memory + i, sizeof word);
        word = emulator_round_to_tf32(word, true);
        memcpy(memory + i, &word, sizeof word);
    }
}

static void land_box(const emulated_transfer *transfer) {
    const emulated_map map = *transfer->box.map;
    const int bytes = bytes_of(&transfer->box);
    const overlap part = overlap_of(&transfer->box);
    unsigned char *const memory =
        emulator_cluster_at(transfer->issuer, transfer->to, bytes, BOX_ALIGNMENT, "has a box in flight to");
    memset(memory, 0, (size_t)bytes);
    for (int row = part.first_row; row < part.end_row; row++) {
        const char *from = part.data + (size_t)(row - part.first_row) * map.byte_strides[0];
        int byte = part.first;
        for (; byte + VECTOR <= part.end; byte += VECTOR, from += VECTOR)
            memcpy(memory + swizzled_offset(&map, transfer->to, row, byte), from, VECTOR);
        if (byte < part.end)
            memcpy(memory + swizzled_offset(&map, transfer->to, row, byte), from, (size_t)(part.end - byte));
    }
    if (map.to_tf32) round_to_tf32(memory, bytes);
    emulator_credit_barrier(transfer, 0, bytes);
}

void emulator_load_box(uint32_t to, const emulated_box *box, uint32_t barrier) {
    const emulated_transfer transfer = {land_box, emulator.self, barrier, *box, to, 0};
    emulator_check_box(box);
    check_overlap(box, overlap_of(box), "loads a box from");
    memset(emulator_cluster_at(emulator.self, to, bytes_of(box), BOX_ALIGNMENT, "loads a box to"), EMULATOR_POISON,
           (size_t)bytes_of(box));
    emulator_start_transfer(&transfer);
}

void emulator_reset_stores(void) {
    for (int i = 0; i < store_count; i++) stores_of[stores[i].issuer->slot] = 0;
    store_count = 0;
}

static const unsigned char *source_of(const emulated_box *box, uint32_t from) {
    return emulator_shared_at(from, bytes_of(box), BOX_ALIGNMENT, "stores a box from");
}

static uint64_t digest_of(const emulated_box *box, uint32_t from) {
    const unsigned char *const memory = source_of(box, from);
    uint64_t digest = 0;
    for (int i = 0; i < bytes_of(box); i += 8) {
        uint64_t word;
        memcpy(&word, memory + i, sizeof word);
        digest = ((digest << 29 | digest >> 35) ^ word) * 0x9E3779B97F4A7C15U;
    }
    return digest;
}

/* The hardware writes whole vectors, even past the end of a row. */
static overlap written_by(const emulated_box *box) {
    overlap part = overlap_of(box);
    part.end = (part.end + VECTOR - 1) / VECTOR * VECTOR;
    return part;
}

void emulator_store_box(const emulated_box *box, uint32_t from) {
    emulator_check_box(box);
    for (int axis = 0; axis < EMULATOR_MAP_RANK; axis++)
        if (box->corner[axis] < 0) emulator_fault(emulator.self, "stores a box at coordinate %d", box->corner[axis]);
    check_overlap(box, written_by(box), "stores a box to");
    if (store_count == store_capacity) stores = emulator_grow(stores, &store_capacity, sizeof *stores);
    stores[store_count] = (store){emulator.self, *box, from, digest_of(box, from)};
    store_count++;
    stores_of[emulator.self->slot]++;
}

static void finish_store(const store *self) {
    const emulated_map map = *self->box.map;
    const unsigned char *const memory = source_of(&self->box, self->from);
    const overlap part = written_by(&self->box);
    if (digest_of(&self->box, self->from) != self->digest)
        emulator_fault(self->issuer, "stored a box from shared offset %u, which changed while TMA was reading it",
                       self->from - self->issuer->shared_start);
    for (int row = 0; row < part.end_row; row++)
        for (int byte = 0; byte < part.end; byte += VECTOR)
            memcpy(part.data + (size_t)row * map.byte_strides[0] + byte,
                   memory + swizzled_offset(&map, self->from, row, byte), VECTOR);
}

void emulator_await_stores(int pending) {
    int *const own = &stores_of[emulator.self->slot];
    int kept = 0;
    if (*own <= pending) return;
    for (int i = 0; i < store_count; i++) {
        if (stores[i].issuer == emulator.self && *own > pending) {
            finish_store(&stores[i]);
            --*own;
        } else {
            stores[kept++] = stores[i];
        }
    }
    store_count = kept;
}

void emulator_retire_stores(void) {
    if (stores_of[emulator.self->slot]) emulator_fault(emulator.self, "exits while TMA may be reading a box to store");
}

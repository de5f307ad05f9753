/* The register tile: each unit adds the outer product of a few values of lhs and of rhs. A plane's units form a grid of
 * CUBEMMI_LANE_ROWS rows, so a load of either input is a handful of neighbouring vectors, each shared by many lanes. */

/* Of a unit's sum in its plane's band. */
CUBEMMI_DEVICE cubemmi_position cubemmi_register_position(cubemmi_tile_config tile, int index) {
    const int lane_cols = tile.plane_size / CUBEMMI_LANE_ROWS, m = tile.size.m, n = tile.size.n;
    const cubemmi_position position = {cubemmi_lane() / lane_cols * m + index / n % m,
                                       (index / (m * n) * lane_cols + cubemmi_lane() % lane_cols) * n + index % n};
    return position;
}

/* `count` neighbouring values of step k, from a stage whose rows run along M or N. */
CUBEMMI_DEVICE void cubemmi_register_load(uint32_t *fragment, cubemmi_stage_memory memory, cubemmi_shared stage,
                                          int first, int count, int k) {
    const int size = cubemmi_size_of(memory.type), bytes = cubemmi_min(count * size, CUBEMMI_VECTOR_BYTES);
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i += bytes / size)
        cubemmi_load_shared(&fragment[i * size / 4], stage + cubemmi_stage_offset(memory, k, first + i), bytes);
}

/* Snakes through the tile, and every other tile `upwards`, so each multiply-add can reuse an operand of the last. */
CUBEMMI_DEVICE void cubemmi_register_multiply(cubemmi_tile_config tile, cubemmi_accumulator *sums, int first,
                                              const uint32_t *lhs, const uint32_t *rhs, bool upwards) {
    const int m = tile.size.m, n = tile.size.n;
    CUBEMMI_UNROLL
    for (int i = 0; i < m * n; i++) {
        const int row = upwards ? m - 1 - i / n : i / n, col = i / n % 2 ? n - 1 - i % n : i % n;
        cubemmi_add_product(sums, tile.accumulator, first + row * n + col, cubemmi_unpack(lhs, row, tile.lhs),
                            cubemmi_unpack(rhs, col, tile.rhs));
    }
}

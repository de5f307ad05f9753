/* Permutes the 16-byte vectors of a row that is `width` (32, 64 or 128) bytes wide, as TMA and wgmma expect. The same
 * vector of any 8 neighbouring rows then lies in 8 different groups of banks. */
CUBEMMI_DEVICE uint32_t cubemmi_swizzled(int row, int byte, int width) {
    return (uint32_t)(row * width) + ((uint32_t)byte ^ ((uint32_t)(row * width) >> 3 & (uint32_t)(width - 16)));
}

/* Where element `inner` of row `outer` lies in a stage. A swizzled stage is cut into panels, one after another. */
CUBEMMI_DEVICE uint32_t cubemmi_stage_offset(cubemmi_stage_memory memory, int outer, int inner) {
    const int size = cubemmi_size_of(memory.type), width = cubemmi_panel_bytes(memory);
    const uint32_t byte = (uint32_t)(inner * size);
    if (!memory.swizzled) return (uint32_t)(outer * (cubemmi_inner_of(memory) * size + memory.padding)) + byte;
    return byte / (uint32_t)width * (uint32_t)(width * cubemmi_outer_of(memory)) +
           cubemmi_swizzled(outer, (int)(byte % (uint32_t)width), width);
}

/* Bringing one chunk of a panel of codes into a tile's scratch memory, with the scales that lie apart from it. */

typedef struct CUBEMMI_ISA(chunk) {
    CUBEMMI_VECTOR words[CUBEMMI_CHUNK_WORDS];   /* interleaved */
    CUBEMMI_VECTOR codes[CUBEMMI_CHUNK_WORDS];   /* unpacked, for floats; before that, a copy of awkward lines */
    CUBEMMI_VECTOR fields[CUBEMMI_BLOCK_WORDS];  /* scales on their way, or a block that is moved to start a word */
    CUBEMMI_VECTOR scales[CUBEMMI_CHUNK_HALVES]; /* those that lie apart, for each half of a group */
    /* For each half, once it is unpacked, value = (code - zero) * factor, or code * factor + offset. */
    CUBEMMI_VECTOR zeros[CUBEMMI_CHUNK_HALVES], factors[CUBEMMI_CHUNK_HALVES], offsets[CUBEMMI_CHUNK_HALVES];
} CUBEMMI_SCRATCH;

CUBEMMI_BODY void CUBEMMI_ISA(interleave_square)(const char *line, int64_t stride, int count, int64_t ahead,
                                                 CUBEMMI_VECTOR *words) {
    CUBEMMI_VECTOR square[CUBEMMI_LANES];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < CUBEMMI_LANES; i++, line = cubemmi_advance(line, stride)) {
        square[i] = CUBEMMI_ISA(load)(CUBEMM_I32, line, count);
        if (ahead) cubemmi_prefetch_far((uintptr_t)line + (uintptr_t)ahead);
    }
    CUBEMMI_ISA(transpose)(CUBEMM_I32, square);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < CUBEMMI_LANES; i++) words[i] = square[i];
}

/* Lines that are too few for a panel, or do not end with a word, are copied to `room` first, and the last repeated. */
CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(interleave)(const char *line, int64_t stride, int lines, int bytes,
                                                               int64_t ahead, CUBEMMI_VECTOR *words,
                                                               CUBEMMI_VECTOR *room) {
    const int count = (bytes + 3) / 4;
    if (lines < CUBEMMI_LANES || bytes % 4) {
        for (int i = 0; i < CUBEMMI_LANES; i++) {
            memset((char *)room + (i + 1) * count * 4 - 4, 0, 4);
            memcpy((char *)room + i * count * 4, line + cubemmi_min(i, lines - 1) * stride, (size_t)bytes);
        }
        line = (const char *)room;
        stride = count * 4;
    }
    int word = 0;
    for (; !ahead && word + CUBEMMI_LANES <= count; word += CUBEMMI_LANES)
        CUBEMMI_ISA(interleave_square)(line + word * 4, stride, CUBEMMI_LANES, 0, words + word);
    for (; word < count; word += CUBEMMI_LANES)
        CUBEMMI_CALL(interleave_square, line + word * 4, stride, cubemmi_min(count - word, CUBEMMI_LANES), ahead | 1,
                     words + word);
}

/* Scales or zero points, from the low bits of words. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(numbers)(cubemm_type type, CUBEMMI_VECTOR bits) {
    if (type == CUBEMM_F32) return bits;
    if (type == CUBEMM_F16) return CUBEMMI_ISA(from_f16)(bits);
    if (type == CUBEMM_BF16) return CUBEMMI_ISA(shift_left)(bits, 16);
    if (type == CUBEMM_UE4M3) {
        bits = CUBEMMI_ISA(masked)(bits, 127);
        return CUBEMMI_ISA(from_e4m3)(CUBEMMI_ISA(beneath)(bits, CUBEMMI_ISA(is_all_ones)(bits, 7), 7), 256);
    }
    if (type != CUBEMM_UE8M0) return CUBEMMI_ISA(to_floats)(bits);
    /* The least and the greatest exponent get a fraction, which makes them 2^-127 and NaN. */
    const CUBEMMI_VECTOR is_end = CUBEMMI_CALL(bit_or, CUBEMMI_ISA(is_all_ones)(bits, 8),
                                               CUBEMMI_ISA(shift_right)(CUBEMMI_ISA(plus)(bits, -1), 31));
    return CUBEMMI_ISA(beneath)(CUBEMMI_ISA(shift_left)(bits, 23), is_end, 22);
}

/* Gives each of `count` blocks along K a vector of the lines' fields. */
CUBEMMI_BODY void CUBEMMI_ISA(gather_fields)(const cubemmi_field_grid *grid, int64_t block_lines, int64_t line,
                                             int lines, int64_t first, int count, CUBEMMI_VECTOR *fields) {
    int64_t start = grid->first_bit + line / block_lines * grid->line_bits + first * grid->index_bits,
            left = block_lines - line % block_lines;
    for (int lane = 0; lane < CUBEMMI_LANES; lane++) {
        for (int i = 0; i < count; i++) {
            const uint32_t field = cubemmi_bits_at(grid->data, start + i * grid->index_bits, grid->width);
            memcpy((char *)&fields[i] + 4 * lane, &field, sizeof field);
        }
        if (lane + 1 >= lines || --left) continue;
        start += grid->line_bits;
        left = block_lines;
    }
}

/* The scale or the zero point of each half of a group, from `k` on. */
CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(load_factors)(const cubemmi_coded_matrix *weights,
                                                                 const cubemmi_field_grid *grid, int64_t line,
                                                                 int lines, int64_t k, int depth,
                                                                 CUBEMMI_SCRATCH *chunk, CUBEMMI_VECTOR *factors) {
    const int64_t length = grid->index_bits ? weights->block_length : k + depth, first = k / length;
    const int count = (int)((k + depth - 1) / length - first) + 1, width = grid->width;
    const bool interleaves = grid->index_bits == width && weights->block_lines == 1 && count * width % 32 == 0 &&
                             ((grid->first_bit + first * width) | grid->line_bits) % 8 == 0;
    const int64_t stride = grid->line_bits / 8;
    if (interleaves)
        CUBEMMI_CALL(interleave, (const char *)grid->data + line * stride + (grid->first_bit + first * width) / 8,
                     stride, lines, count * width / 8, CUBEMMI_LANES * stride, chunk->fields, chunk->codes);
    else
        CUBEMMI_ISA(gather_fields)(grid, weights->block_lines, line, lines, first, count, chunk->fields);
    for (int i = 0, half = 0; i < count; i++) {
        const unsigned bit = (unsigned)(i * (interleaves ? width : 32));
        const CUBEMMI_VECTOR bits = CUBEMMI_ISA(shift_right)(chunk->fields[bit / 32], (int)(bit % 32));
        const CUBEMMI_VECTOR numbers =
            CUBEMMI_ISA(numbers)(grid->type, CUBEMMI_ISA(masked)(bits, UINT32_MAX >> (32 - width)));
        const int end = (int)cubemmi_min64((first + i + 1) * length - k, depth) / CUBEMMI_HALF_GROUP;
        for (; half < end; half++) factors[half] = numbers;
    }
}

/* For the panel at column `col` of the block, and the chunk that starts `k` into it. */
CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(load_chunk)(const cubemmi_tile_args *args, int col, int k,
                                                               cubemmi_code_pass *pass) {
    const cubemmi_coded_block *const coded = args->coded;
    const cubemmi_coded_matrix *const weights = &coded->rhs->lines;
    CUBEMMI_SCRATCH *const chunk = (CUBEMMI_SCRATCH *)(void *)args->scratch;
    const int lines = cubemmi_min(args->cols - col, CUBEMMI_LANES),
              depth = cubemmi_min(args->depth - k, CUBEMMI_PANEL_CHUNK);
    const int offset = k / CUBEMMI_PANEL_CHUNK * pass->chunk_bytes;
    const char *const panel = args->rhs + col / CUBEMMI_LANES * args->rhs_tile_stride;
    pass->groups = depth / CUBEMMI_GROUP;
    pass->words = coded->in_panels ? panel + offset * CUBEMMI_LANES : (const char *)chunk->words;
    pass->ahead = (uintptr_t)pass->words + (coded->in_panels ? pass->distance : 0);
    if (!coded->in_panels) {
        /* Memory is fastest when read in order, and whole lines of the next panel can be. */
        const bool is_dense = (uint64_t)(args->rhs_stride - pass->line_bytes) <= (uint64_t)pass->line_bytes / 8;
        if (is_dense) pass->ahead = (uintptr_t)panel + (uintptr_t)(args->rhs_tile_stride + offset * CUBEMMI_LANES);
        CUBEMMI_CALL(interleave, panel + offset, args->rhs_stride, lines,
                     cubemmi_min(pass->line_bytes - offset, pass->chunk_bytes), is_dense ? 0 : args->rhs_tile_stride,
                     chunk->words, chunk->codes);
    }
    if (!weights->scale_type || (k && !weights->scale_index_stride)) return;
    const cubemmi_field_grid scales = {weights->scales,
                                       weights->scale_type,
                                       8 * cubemmi_size_of(weights->scale_type),
                                       0,
                                       8 * weights->scale_line_stride,
                                       8 * weights->scale_index_stride};
    CUBEMMI_CALL(load_factors, weights, &scales, coded->col + col, lines, coded->k + k, depth, chunk, chunk->scales);
    const cubemmi_zero_points *const own = &weights->zero_points;
    const cubemmi_field_grid zeros = {own->data,  own->type,        own->width,
                                      own->first, own->line_stride, own->index_stride};
    if (own->type)
        CUBEMMI_CALL(load_factors, weights, &zeros, coded->col + col, lines, coded->k + k, depth, chunk, chunk->zeros);
}

/* Readies the passes over a block. What no chunk will set has its default. */
CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(begin_passes)(const cubemmi_tile_args *args,
                                                                 cubemmi_code_pass *pass) {
    CUBEMMI_SCRATCH *const chunk = (CUBEMMI_SCRATCH *)(void *)args->scratch;
    const cubemmi_coded_matrix *const weights = &args->coded->rhs->lines;
    memset(pass, 0, sizeof *pass);
    pass->type = weights->type;
    pass->distance = CUBEMMI_CODE_PREFETCH_BYTES;
    pass->format = cubemmi_find_unpacker(weights->type);
    pass->chunk_bytes = (int)cubemmi_bytes_of_values(weights->type, CUBEMMI_PANEL_CHUNK);
    pass->line_bytes = args->depth / CUBEMMI_GROUP * pass->chunk_bytes / (CUBEMMI_CHUNK_HALVES / 2);
    pass->has_halves = weights->scale_index_stride && weights->block_length % CUBEMMI_GROUP;
    for (int half = 0; half < CUBEMMI_CHUNK_HALVES; half++) {
        chunk->zeros[half] = CUBEMMI_ISA(splat)((float)pass->format.bias + weights->zero_points.fallback);
        chunk->scales[half] = CUBEMMI_ISA(splat)(1);
        chunk->offsets[half] = CUBEMMI_ISA(splat)(-0.0F);
    }
}

/* The tiles for quantised weights, which codes.h explains. They are compiled once for each instruction set, whose file
 * defines CUBEMMI_ISA and CUBEMMI_WITH_ISA as for instance.inc, and the operations of avx2_codes.h. It may define:
 *
 *     CUBEMMI_LOADS_BYTES     unless another set does that for it
 *     CUBEMMI_OPTIONAL_DOT    if it multiplies bytes either with an extension or without */
#define CUBEMMI_VECTOR CUBEMMI_ISA(vector)
#define CUBEMMI_BODY CUBEMMI_FOLDED CUBEMMI_WITH_ISA
#define CUBEMMI_LANES ((int)sizeof(CUBEMMI_VECTOR) / 4)
#define CUBEMMI_BLOCK CUBEMMI_ISA(block)
#define CUBEMMI_CODES CUBEMMI_ISA(group)
#define CUBEMMI_SCRATCH CUBEMMI_ISA(chunk)
#include "cpu/tile/unpackers.inc"
#include "cpu/tile/chunk.inc"
#if defined(CUBEMMI_LOADS_BYTES)
#include "cpu/tile/bytes.inc"
#endif

/* One group of weights stays in registers while all the rows of byte groups pass it. It has one scale, or two. */
CUBEMMI_BODY void CUBEMMI_ISA(pass_rows)(cubemmi_unpacking format, bool has_dot, int parts, const CUBEMMI_CODES *codes,
                                         const char *lhs, int64_t stride, int rows, CUBEMMI_VECTOR *sums) {
    const int steps = CUBEMMI_GROUP_WORDS / parts;
    const CUBEMMI_VECTOR *const end = sums + rows;
    do {
        const cubemmi_byte_group *const bytes = (const cubemmi_byte_group *)(const void *)lhs;
        CUBEMMI_VECTOR total = CUBEMMI_ISA(constant)(0);
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < parts; i++) {
            const CUBEMMI_VECTOR sum = CUBEMMI_ISA(broadcast)(CUBEMM_F32, &bytes->sums[parts - 1 + i]);
            const CUBEMMI_VECTOR products = CUBEMMI_ISA(to_floats)(
                CUBEMMI_CALL(dot_bytes, format, has_dot, codes->codes + i * steps, bytes->codes + 4 * i * steps, steps,
                             format.bias ? sum : CUBEMMI_ISA(constant)(0)));
            total = i ? CUBEMMI_ISA(multiply_add)(CUBEMM_F32, products, codes->scales[i], total)
                      : CUBEMMI_ISA(multiply)(products, codes->scales[i]);
            if (!format.bias) total = CUBEMMI_ISA(multiply_add)(CUBEMM_F32, sum, codes->offsets[i], total);
        }
        *sums = CUBEMMI_ISA(multiply_add)(CUBEMM_F32, total, CUBEMMI_ISA(broadcast)(CUBEMM_F32, &bytes->scale), *sums);
        lhs = cubemmi_advance(lhs, stride);
    } while (++sums < end);
}

CUBEMMI_BODY void CUBEMMI_ISA(pass_group)(cubemmi_unpacking format, int parts, const CUBEMMI_CODES *codes,
                                          const cubemmi_code_pass *pass, int group, CUBEMMI_VECTOR *sums) {
    const char *const lhs = pass->lhs + group * (int)sizeof(cubemmi_byte_group);
#if defined(CUBEMMI_OPTIONAL_DOT)
    if (!pass->has_dot) {
        CUBEMMI_ISA(pass_rows)(format, false, parts, codes, lhs, pass->lhs_stride, pass->rows, sums);
        return;
    }
#endif
    CUBEMMI_ISA(pass_rows)(format, true, parts, codes, lhs, pass->lhs_stride, pass->rows, sums);
}

typedef void CUBEMMI_ISA(unpacker)(CUBEMMI_CODES *codes, const CUBEMMI_BLOCK *block, int group);

/* For the tiles of floats. A format with an f16 unit keeps signed codes, which are then converted from the top of a
 * word: its factors are never so small as to mind that. Adding 128 less the bias carries into no other byte. */
CUBEMMI_BODY void CUBEMMI_ISA(keep_group)(cubemmi_unpacking format, const CUBEMMI_CODES *codes, int group,
                                          CUBEMMI_SCRATCH *chunk) {
    const int halves = format.is_scaled_apart || format.has_halves;
    const bool is_signed = format.unit >= 0 && format.bias;
    const CUBEMMI_VECTOR weight = CUBEMMI_ISA(splat)(format.unit >= 0 ? 1.0F / (1 << 24) : 1);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < CUBEMMI_GROUP_WORDS; i++)
        chunk->codes[group * CUBEMMI_GROUP_WORDS + i] =
            !is_signed ? codes->codes[i]
                       : CUBEMMI_CALL(bit_xor, CUBEMMI_ISA(plus)(codes->codes[i], (128 - format.bias) * 0x01010101),
                                      CUBEMMI_ISA(constant)(0x80808080));
    chunk->factors[2 * group] = CUBEMMI_ISA(multiply)(codes->scales[0], weight);
    chunk->factors[2 * group + 1] = CUBEMMI_ISA(multiply)(codes->scales[halves], weight);
    if (format.offset_unit < 0) return;
    chunk->offsets[2 * group] = codes->offsets[0];
    chunk->offsets[2 * group + 1] = codes->offsets[halves];
}

/* Unpacks a chunk. With `sums`, it multiplies each group by the rows; without, it leaves them all in scratch memory.
 *
 * Places within words are constants: small blocks come as many at a time as fill whole words, and a large one that
 * starts within a word is moved first. */
CUBEMMI_BODY void CUBEMMI_ISA(pass_groups)(cubemmi_unpacking format, CUBEMMI_ISA(unpacker) * unpack,
                                           const cubemmi_code_pass *given, CUBEMMI_SCRATCH *chunk,
                                           CUBEMMI_VECTOR *sums) {
    const cubemmi_code_pass pass = *given; /* which the stores cannot be taken to change */
    const int blocks = format.groups > 1 || format.bytes % 4 == 0 ? 1 : format.bytes % 2 ? 4 : 2;
    const int panel_bytes = format.bytes * CUBEMMI_LANES / format.groups;
    CUBEMMI_BLOCK block = {NULL, 0, CUBEMMI_ISA(constant)(0), CUBEMMI_ISA(constant)(0)};
    for (int first = 0, start = 0; first < pass.groups;
         first += blocks * format.groups, start += blocks * format.bytes) {
        block.words = pass.words + (unsigned)start / 4 * sizeof *sums;
        if (blocks * format.bytes % 4 && start % 4) {
            block.start = 2;
            for (int i = 0; i < (format.bytes + 3) / 4; i++) chunk->fields[i] = CUBEMMI_ISA(word)(&block, 0, i);
            block.words = (const char *)chunk->fields;
        }
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < blocks * format.groups; i++) {
            const int group = first + i;
            CUBEMMI_CODES codes;
            if (blocks > 1 && group >= pass.groups) return;
            block.start = i / format.groups * format.bytes;
            if (i % format.groups == 0 && format.unit >= 0)
                block.unit = CUBEMMI_ISA(from_f16)(CUBEMMI_ISA(field)(&block, format.unit, 0, 16));
            if (i % format.groups == 0 && format.offset_unit >= 0)
                block.offset_unit = CUBEMMI_ISA(from_f16)(CUBEMMI_ISA(field)(&block, format.offset_unit, 0, 16));
            codes.scales[0] = format.is_scaled_apart ? chunk->scales[2 * group] : block.unit;
            codes.scales[1] = format.is_scaled_apart ? chunk->scales[2 * group + 1] : block.unit;
            codes.offsets[0] = codes.offsets[1] = block.offset_unit;
            unpack(&codes, &block, i % format.groups);
            if (CUBEMMI_RARELY(!sums)) {
                CUBEMMI_ISA(keep_group)(format, &codes, group, chunk);
                continue;
            }
            if (format.is_scaled_apart && !format.bias) {
                codes.offsets[0] =
                    CUBEMMI_ISA(multiply)(CUBEMMI_ISA(negated)(chunk->zeros[2 * group]), codes.scales[0]);
                codes.offsets[1] =
                    CUBEMMI_ISA(multiply)(CUBEMMI_ISA(negated)(chunk->zeros[2 * group + 1]), codes.scales[1]);
            }
            CUBEMMI_CPU_UNROLL
            for (int at = 0; at < panel_bytes; at += CUBEMMI_CACHE_LINE_BYTES)
                cubemmi_prefetch_far(pass.ahead + (uintptr_t)(group * panel_bytes + at));
            if (format.has_halves || (format.is_scaled_apart && pass.has_halves))
                CUBEMMI_ISA(pass_group)(format, 2, &codes, &pass, group, sums);
            else
                CUBEMMI_ISA(pass_group)(format, 1, &codes, &pass, group, sums);
        }
    }
}

#define CUBEMMI_DEFINE_PASS(TYPE, name, ...)                                                                          \
    static CUBEMMI_WITH_ISA void CUBEMMI_ISA(pass_##name)(const cubemmi_code_pass *pass, CUBEMMI_SCRATCH *chunk,      \
                                                          CUBEMMI_VECTOR *sums) {                                     \
        CUBEMMI_CALL(pass_groups, cubemmi_unpacking_of(CUBEMM_##TYPE, __VA_ARGS__), CUBEMMI_ISA(unpack_##name), pass, \
                     chunk, sums);                                                                                    \
    }
CUBEMMI_UNPACKED_FORMATS(CUBEMMI_DEFINE_PASS)
#undef CUBEMMI_DEFINE_PASS

CUBEMMI_OUTLINED void CUBEMMI_ISA(pass)(const cubemmi_code_pass *pass, CUBEMMI_SCRATCH *chunk, CUBEMMI_VECTOR *sums) {
#define CUBEMMI_LIST_PASS(TYPE, name, ...) CUBEMMI_ISA(pass_##name),
    static void (*const passes[])(const cubemmi_code_pass *, CUBEMMI_SCRATCH *,
                                  CUBEMMI_VECTOR *) = {CUBEMMI_UNPACKED_FORMATS(CUBEMMI_LIST_PASS)};
#undef CUBEMMI_LIST_PASS
    passes[pass->format.index](pass, chunk, sums);
}

/* The values of one word of each line of an unpacked chunk. */
CUBEMMI_BODY void CUBEMMI_ISA(widen_word)(cubemmi_widening widening, const CUBEMMI_SCRATCH *chunk, CUBEMMI_VECTOR word,
                                          int half, CUBEMMI_VECTOR *values) {
    if (widening == CUBEMMI_WIDEN_SIGNED) {
        CUBEMMI_CPU_UNROLL
        for (uint32_t i = 0; i < 4; i++)
            values[i] = CUBEMMI_CALL(multiply_add, CUBEMM_F32,
                                     CUBEMMI_ISA(to_floats)(CUBEMMI_ISA(pick_bytes)(word, 0x808080 + (i << 24))),
                                     chunk->factors[half], chunk->offsets[half]);
    } else if (widening != CUBEMMI_WIDEN_UNSIGNED) {
        CUBEMMI_ISA(widen_fp8)(widening == CUBEMMI_WIDEN_E4M3 ? CUBEMM_E4M3 : CUBEMM_E5M2, word, values);
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < 4; i++) values[i] = CUBEMMI_ISA(multiply)(values[i], chunk->scales[half]);
    } else {
        CUBEMMI_CPU_UNROLL
        for (uint32_t i = 0; i < 4; i++) {
            const CUBEMMI_VECTOR codes = CUBEMMI_ISA(to_floats)(CUBEMMI_ISA(pick_bytes)(word, 0x80808000 + i));
            values[i] = CUBEMMI_ISA(multiply)(CUBEMMI_ISA(subtract)(codes, chunk->zeros[half]), chunk->factors[half]);
        }
    }
}

/* Multiplies an unpacked chunk by up to `rows` rows of floats. Few rows have several sums each, to hide their latency.
 * With no rows it stores the values, for which `sums` has rows that are `lhs_stride` apart. */
CUBEMMI_BODY void CUBEMMI_ISA(pass_floats)(cubemmi_widening widening, int rows, const cubemmi_code_pass *given,
                                           const CUBEMMI_SCRATCH *chunk, CUBEMMI_VECTOR *sums) {
    const cubemmi_code_pass pass = *given;
    const CUBEMMI_VECTOR *const words =
        widening >= CUBEMMI_WIDEN_E4M3 ? (const CUBEMMI_VECTOR *)(const void *)pass.words : chunk->codes;
    const int ways = rows > 4 ? 1 : rows > 2 ? 2 : 4;
    const uintptr_t step = (uintptr_t)pass.chunk_bytes * CUBEMMI_LANES / (CUBEMMI_PANEL_CHUNK / 4);
    const char *lhs[CUBEMMI_CODE_TILE_ROWS];
    CUBEMMI_VECTOR held[CUBEMMI_CODE_TILE_ROWS], values[4];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows * ways; i++) {
        lhs[i / ways] = pass.lhs + cubemmi_min(i / ways, pass.rows - 1) * pass.lhs_stride;
        held[i] = CUBEMMI_ISA(idle_from)(CUBEMM_F32, CUBEMMI_ISA(constant)(0), pass.lines);
    }
    for (int word = 0; word < pass.groups * CUBEMMI_GROUP_WORDS; word++) {
        cubemmi_prefetch_far(pass.ahead + (uintptr_t)word * step);
        if (widening == CUBEMMI_WIDEN_SIGNED)
            cubemmi_prefetch_far(pass.ahead + (uintptr_t)word * step + step / 2); /* Q8_0's exceeds a line */
        CUBEMMI_ISA(widen_word)(widening, chunk, words[word], word >> 2, values);
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < 4 * rows; i++) {
            CUBEMMI_VECTOR *const sum = &held[i % rows * ways + i / rows % ways];
            *sum = CUBEMMI_CALL(multiply_add, CUBEMM_F32,
                                CUBEMMI_ISA(broadcast)(CUBEMM_F32, lhs[i % rows] + 16 * (int64_t)word + i / rows * 4),
                                values[i / rows], *sum);
        }
        if (rows) continue;
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < 4; i++)
            CUBEMMI_ISA(store)(CUBEMM_F32, (char *)sums + (4 * word + i) * pass.lhs_stride, values[i], CUBEMMI_LANES);
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows * ways; i++)
        if (i / ways < pass.rows) sums[i / ways] = CUBEMMI_ISA(add)(CUBEMM_F32, sums[i / ways], held[i]);
}

/* All of the pass's rows of floats, or none, by its chunk. */
CUBEMMI_BODY void CUBEMMI_ISA(pass_all_floats)(cubemmi_widening widening, cubemmi_code_pass pass,
                                               const CUBEMMI_SCRATCH *chunk, CUBEMMI_VECTOR *sums) {
    if (!pass.rows) CUBEMMI_ISA(pass_floats)(widening, 0, &pass, chunk, sums);
    for (; pass.rows > 4; pass.rows -= CUBEMMI_CODE_TILE_ROWS, sums += CUBEMMI_CODE_TILE_ROWS) {
        CUBEMMI_ISA(pass_floats)(widening, CUBEMMI_CODE_TILE_ROWS, &pass, chunk, sums);
        pass.lhs = cubemmi_advance(pass.lhs, CUBEMMI_CODE_TILE_ROWS * pass.lhs_stride);
    }
    if (pass.rows > 2)
        CUBEMMI_ISA(pass_floats)(widening, 4, &pass, chunk, sums);
    else if (pass.rows == 2)
        CUBEMMI_ISA(pass_floats)(widening, 2, &pass, chunk, sums);
    else if (pass.rows == 1)
        CUBEMMI_ISA(pass_floats)(widening, 1, &pass, chunk, sums);
}

CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(multiply_floats)(const cubemmi_code_pass *pass,
                                                                    CUBEMMI_SCRATCH *chunk, CUBEMMI_VECTOR *sums) {
    if (pass->format.bias >= 0) CUBEMMI_ISA(pass)(pass, chunk, NULL);
    if (pass->format.has_unit)
        CUBEMMI_ISA(pass_all_floats)(CUBEMMI_WIDEN_SIGNED, *pass, chunk, sums);
    else if (pass->format.bias >= 0)
        CUBEMMI_ISA(pass_all_floats)(CUBEMMI_WIDEN_UNSIGNED, *pass, chunk, sums);
    else if (pass->type == CUBEMM_E4M3)
        CUBEMMI_ISA(pass_all_floats)(CUBEMMI_WIDEN_E4M3, *pass, chunk, sums);
    else
        CUBEMMI_ISA(pass_all_floats)(CUBEMMI_WIDEN_E5M2, *pass, chunk, sums);
}

/* A bit for each lane that is not finite. */
CUBEMMI_BODY uint32_t CUBEMMI_ISA(find_unfinite)(CUBEMMI_VECTOR floats) {
    return CUBEMMI_ISA(signs)(CUBEMMI_ISA(plus)(CUBEMMI_ISA(masked)(floats, 0x7F800000), 0x00800000));
}

/* Activations that could not be quantised have a scale of NaN, and products of codes and scales may overflow where
 * those of values do not. So a sum that is not finite is made again from floats, whatever its neighbours are. */
CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(mend)(const cubemmi_tile_args *args, cubemmi_code_pass pass, int row,
                                                         int col, CUBEMMI_VECTOR *sum) {
    const cubemmi_coded_block *const coded = args->coded;
    const uint32_t lanes = CUBEMMI_ISA(find_unfinite)(*sum);
    CUBEMMI_VECTOR mended = CUBEMMI_ISA(constant)(0);
    float values[CUBEMMI_PANEL_CHUNK];
    pass.rows = 1;
    pass.lhs = (const char *)values;
    for (int k = 0; k < args->depth; k += CUBEMMI_PANEL_CHUNK) {
        CUBEMMI_ISA(load_chunk)(args, col, k, &pass);
        cubemmi_decode_source(coded->lhs, coded->row + row, coded->k + k, pass.groups * CUBEMMI_GROUP, values);
        CUBEMMI_ISA(multiply_floats)(&pass, (CUBEMMI_SCRATCH *)(void *)args->scratch, &mended);
    }
    for (int i = 0; i < CUBEMMI_LANES; i++)
        if (lanes >> i & 1) memcpy((char *)sum + 4 * i, (const char *)&mended + 4 * i, 4);
}

CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(multiply_panels)(const cubemmi_tile_args *args, bool in_bytes,
                                                                    bool has_dot) {
    CUBEMMI_SCRATCH *const chunk = (CUBEMMI_SCRATCH *)(void *)args->scratch;
    CUBEMMI_VECTOR *const sums = (CUBEMMI_VECTOR *)(void *)(chunk + 1);
    cubemmi_code_pass pass;
    CUBEMMI_ISA(begin_passes)(args, &pass);
    pass.has_dot = has_dot;
    if (in_bytes && args->rows == 1 && pass.chunk_bytes >= CUBEMMI_PANEL_CHUNK)
        pass.distance = CUBEMMI_ORDERLY_PREFETCH_BYTES;
    pass.rows = args->rows;
    pass.lhs_stride = args->lhs_stride;
    for (int col = 0; col < args->cols; col += CUBEMMI_LANES) {
        pass.lines = cubemmi_min(args->cols - col, CUBEMMI_LANES);
        for (int row = 0; row < args->rows; row++)
            sums[row] = CUBEMMI_ISA(idle_from)(CUBEMM_F32, CUBEMMI_ISA(zero)(), pass.lines);
        for (int k = 0; k < args->depth; k += CUBEMMI_PANEL_CHUNK) {
            CUBEMMI_ISA(load_chunk)(args, col, k, &pass);
            pass.lhs = args->lhs + (in_bytes ? k / CUBEMMI_GROUP * (int)sizeof(cubemmi_byte_group) : k * 4);
            if (in_bytes)
                CUBEMMI_ISA(pass)(&pass, chunk, sums);
            else
                CUBEMMI_ISA(multiply_floats)(&pass, chunk, sums);
        }
        for (int row = 0; in_bytes && row < args->rows; row++)
            if (CUBEMMI_ISA(find_unfinite)(sums[row]) & ((1U << pass.lines) - 1))
                CUBEMMI_ISA(mend)(args, pass, row, col, &sums[row]);
        CUBEMMI_ISA(finish_spilled)(CUBEMM_F32, &args->epilogue, sums, 0, args->rows, col, pass.lines);
    }
}

/* The two tiles. Here `type` is that of lhs: f32, or i8 for byte groups. */
CUBEMMI_BODY void CUBEMMI_ISA(codes)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                     const cubemmi_tile_args *args) {
    (void)staged, (void)tile;
    CUBEMMI_ISA(multiply_panels)(args, type == CUBEMM_I8, false);
}

/* Decodes a block to panels of f32, for a register tile. */
static CUBEMMI_MAYBE_UNUSED CUBEMMI_WITH_ISA void CUBEMMI_ISA(decode_panels)(const cubemmi_tile_args *args,
                                                                             const cubemmi_panels *panels) {
    cubemmi_code_pass pass;
    CUBEMMI_ISA(begin_passes)(args, &pass);
    pass.lhs_stride = panels->width;
    for (int col = 0; col < args->cols; col += CUBEMMI_LANES) {
        char *const target = panels->words + col / panels->cols * panels->stride + col % panels->cols * 4;
        for (int k = 0; k < args->depth; k += CUBEMMI_PANEL_CHUNK) {
            CUBEMMI_ISA(load_chunk)(args, col, k, &pass);
            CUBEMMI_CALL(multiply_floats, &pass, (CUBEMMI_SCRATCH *)(void *)args->scratch,
                         (CUBEMMI_VECTOR *)(void *)(target + k * panels->width));
        }
    }
}

#undef CUBEMMI_OPTIONAL_DOT
#undef CUBEMMI_LOADS_BYTES
#undef CUBEMMI_SCRATCH
#undef CUBEMMI_CODES
#undef CUBEMMI_BLOCK
#undef CUBEMMI_LANES
#undef CUBEMMI_BODY
#undef CUBEMMI_VECTOR
#undef CUBEMMI_WITH_ISA
#undef CUBEMMI_ISA

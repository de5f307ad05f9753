/* The cases whose inputs are quantised, or floats of two types. */
#include "decoding.h"

/* A linear layer as engines have it, in every format, for every type of activations and class of M. */
static void visit_layers(const visitor *to) {
    static const int64_t rows[] = {1, 2, 5, 16, 70},
                         blocks[][2] = {{1, 0}, {1, 0}, {0, 0}, {1, 32}, {1, 64}, {1, 128}, {128, 128}};
    const bool full = to->level == LEVEL_FULL;
    uint64_t state = 1;
    for (int i = 0; i < COUNT(formats) * COUNT(floats) * COUNT(rows); i++) {
        const int64_t *const block = blocks[pick(&state, COUNT(blocks))];
        test_case test = {.name = "layer", .m = rows[i % COUNT(rows)], .k = full ? 512 : 128};
        test.n = full && pick(&state, 8) == 0 ? 136 : 24;
        set_lhs(&test, coding_of(floats[i / COUNT(rows) % 3], CUBEMM_NO_TYPE, 0, 0));
        set_rhs(&test, coding_of(formats[i / COUNT(rows) / 3], scale_types[pick(&state, 2) ? 0 : pick(&state, 5)],
                                 block[0], block[1]));
        test.data = pick(&state, 2) ? DATA_INTEGERS : DATA_RANDOM;
        test.out_type = test.data == DATA_INTEGERS ? CUBEMM_F32 : test.lhs_type;
        if (pick(&state, 3) == 0) pick_epilogue(&test, &state);
        emit(to, test);
    }
}

/* Every block format by groups, and then by elements, which a misaligned or crosswise one takes on a GPU. */
static void visit_formats(const visitor *to) {
    for (int i = count_scaled_formats() * 2; i < QUANTIZED_FORMATS * 2; i++) {
        test_case test = {.name = "formats", .m = 2, .n = 3, .k = i % 2 ? 5 : 256, .data = DATA_RANDOM};
        set_lhs(&test, coding_of(floats[i % 3], CUBEMM_NO_TYPE, 0, 0));
        set_rhs(&test, coding_of(formats[i / 2], CUBEMM_NO_TYPE, 0, 0));
        test.rhs.column_major = i % 2 == 0;
        emit(to, test);
    }
}

/* As ONNX has them, padded; as GPTQ has, across the lines; and so near a code that f16 cannot hold the difference. */
static void visit_zero_points(const visitor *to) {
    static const cubemm_type types[] = {CUBEMM_U8, CUBEMM_U4, CUBEMM_U2};
    for (int i = 0; i < COUNT(types) * 3; i++) {
        test_case test = {.name = "zero-points", .m = 2, .n = 9, .k = 96, .batch = {2}, .data = DATA_RANDOM};
        coding form = coding_of(types[i % 3], CUBEMM_F32, 1, i == 6 ? 0 : i % 2 ? 16 : 32);
        form.padded = i < 3;
        form.scales.column_major = i >= 3;
        form.faint = i >= 6;
        form.zero_point_type = form.faint ? CUBEMM_F32 : form.type;
        emit_pair(to, coding_of(form.faint ? CUBEMM_F16 : floats[(i + i / 3) % 3], CUBEMM_NO_TYPE, 0, 0), form, test);
    }
    /* The scales of these batches run straight on, but their zero points are padded. */
    test_case test = {.name = "zero-points", .m = 3, .n = 6, .k = 32, .batch = {3}, .out = {.pitch = PITCH_DENSE}};
    set_lhs(&test, coding_of(CUBEMM_U4, CUBEMM_F32, 1, 0));
    set_rhs(&test, coding_of(CUBEMM_F32, CUBEMM_NO_TYPE, 0, 0));
    test.lhs_coding.zero_point_type = CUBEMM_U4;
    test.lhs_coding.padded = test.lhs_coding.scales.column_major = true;
    test.rhs.repeated = BATCH_0;
    emit(to, test);
}

static void pick_placement(coding *form, uint64_t *state) {
    static const pitch pitches[] = {PITCH_ALIGNED, PITCH_DENSE, PITCH_ODD};
    form->data =
        (placement){.pitch = pitches[pick(state, 3)], .column_major = pick(state, 3) == 0, .shift = pick(state, 2)};
    if (pick(state, 4) == 0) form->data.reversed = BATCH_0 | (form->data.column_major ? COLS : ROWS);
    if (values_in_block(form->type) == 1 && pick(state, 6) == 0) form->data.gap = 1;
    form->data.broadcast = (uint32_t)pick(state, 4) * BATCH_0;
    form->scales =
        (placement){.pitch = pitches[pick(state, 3)], .column_major = pick(state, 2), .shift = pick(state, 2)};
    form->scales.reversed = (uint32_t)pick(state, 4);
    form->scales.repeated = (uint32_t)pick(state, 4) * BATCH_0;
}

static coding pick_coding(cubemm_type type, uint64_t *state) {
    static const int64_t lines[] = {0, 1, 1, 3, 16}, lengths[] = {0, 1, 7, 16, 32, 64, 96};
    const bool bare = (type == CUBEMM_E4M3 || type == CUBEMM_E5M2 || type == CUBEMM_E2M1) && pick(state, 4) == 0;
    const cubemm_type scale_type = scale_types[pick(state, COUNT(scale_types))];
    const int64_t block_lines = lines[pick(state, COUNT(lines))];
    coding form =
        coding_of(type, bare ? CUBEMM_NO_TYPE : scale_type, block_lines, lengths[pick(state, COUNT(lengths))]);
    pick_placement(&form, state);
    return form;
}

/* Ragged shapes, with every choice drawn at random: sides, layouts, blocks, batches and epilogues. */
static void visit_awkward(const visitor *to) {
    static const int64_t rows[] = {1, 1, 2, 5, 16, 37};
    const bool full = to->level == LEVEL_FULL;
    uint64_t state = 2;
    for (int i = 0; i < COUNT(formats) * (full ? 30 : 8); i++) {
        test_case test = {.name = "awkward", .m = rows[pick(&state, COUNT(rows))]};
        const cubemm_type other = pick(&state, 4) ? floats[pick(&state, 3)] : formats[pick(&state, QUANTIZED_FORMATS)];
        test.n = 1 + pick(&state, full ? 70 : 20);
        test.k = pick(&state, 2) ? 32 * (1 + pick(&state, full ? 11 : 3)) : 1 + pick(&state, full ? 300 : 70);
        set_lhs(&test, pick_coding(other, &state));
        set_rhs(&test, pick_coding(formats[i % COUNT(formats)], &state));
        if (values_in_block(other) == 256) test.lhs = (placement){.pitch = PITCH_ODD};
        if (test.m <= 5 && pick(&state, 2)) {
            test.batch[0] = 2;
            test.batch[1] = pick(&state, 2) ? 3 : 0;
        }
        test.data = pick(&state, 2) ? DATA_INTEGERS : DATA_RANDOM;
        test.transposed = pick(&state, 2);
        test.out =
            (placement){.pitch = pick(&state, 2) ? PITCH_DENSE : PITCH_ODD, .column_major = pick(&state, 4) == 0};
        pick_epilogue(&test, &state);
        emit(to, test);
    }
}

/* Every type of scale, for the tensor, for each channel and in two-dimensional blocks. */
static void visit_scales(const visitor *to) {
    static const int64_t blocks[][2] = {{0, 0}, {1, 0}, {4, 32}};
    for (int i = 0; i < COUNT(scale_types) * COUNT(blocks) * 2; i++) {
        test_case test = {
            .name = "scales", .m = i % 4 ? 3 : 1, .n = 10, .k = 96, .data = i % 2 ? DATA_RANDOM : DATA_INTEGERS};
        set_lhs(&test, coding_of(floats[i / 2 % 3], CUBEMM_NO_TYPE, 0, 0));
        set_rhs(&test, coding_of(formats[i / 2 % count_scaled_formats()], scale_types[i / 6], blocks[i / 2 % 3][0],
                                 blocks[i / 2 % 3][1]));
        emit(to, test);
    }
}

/* Both inputs in fp8: bare, with a scale each, with one for each line, and in blocks of 128 as DeepSeek has them. */
static void visit_fp8(const visitor *to) {
    static const int64_t blocks[][4] = {{0, 0, 0, 0}, {0, 0, 0, 0}, {1, 0, 1, 0}, {1, 128, 128, 128}};
    for (int i = 0; i < COUNT(blocks) * 4; i++) {
        const int64_t *const block = blocks[i / 4];
        const cubemm_type scale_type = i < 4 ? CUBEMM_NO_TYPE : CUBEMM_F32;
        test_case test = {.name = "fp8", .m = i % 2 ? 5 : 136, .n = 136, .k = to->level == LEVEL_FULL ? 400 : 272};
        set_lhs(&test, coding_of(i % 4 == 3 ? CUBEMM_E5M2 : CUBEMM_E4M3, scale_type, block[0], block[1]));
        set_rhs(&test, coding_of(i % 8 == 7 ? CUBEMM_E5M2 : CUBEMM_E4M3, scale_type, block[2], block[3]));
        test.data = i % 4 == 1 || i % 4 == 2 ? DATA_RANDOM : DATA_INTEGERS;
        test.out_type = i % 4 == 2 ? CUBEMM_BF16 : CUBEMM_F32;
        emit(to, test);
    }
}

/* Both inputs in MXFP8, MXFP4 or NVFP4, or in fp4 with a scale for each line; the second of each is beyond bf16's
 * range. */
static void visit_microscaling(const visitor *to) {
    static const struct {
        cubemm_type type, scale_type;
        int block;
    } forms[] = {{CUBEMM_E4M3, CUBEMM_UE8M0, 32},
                 {CUBEMM_E2M1, CUBEMM_UE8M0, 32},
                 {CUBEMM_E2M1, CUBEMM_UE4M3, 16},
                 {CUBEMM_E2M1, CUBEMM_F32, 0}};
    for (int i = 0; i < COUNT(forms) * 2; i++) {
        coding lhs = coding_of(forms[i / 2].type, forms[i / 2].scale_type, 1, forms[i / 2].block), rhs = lhs;
        if (i % 2 && lhs.scale_type != CUBEMM_UE4M3)
            lhs.exponent = 100, rhs.exponent = lhs.scale_type == CUBEMM_F32 ? -100 : -119;
        emit_pair(to, lhs, rhs,
                  (test_case){
                      .name = "microscaling", .m = 5, .n = 20, .k = 160, .data = i % 2 ? DATA_RANDOM : DATA_INTEGERS});
    }
}

/* Enough K to go round a GPU's loops and rings, and to be split. */
static void visit_deep(const visitor *to) {
    for (int i = 0; i < QUANTIZED_FORMATS * 2; i++) {
        test_case test = {.name = "deep",
                          .m = i % 2 ? 3 + i : 1,
                          .n = 19,
                          .k = 2208,
                          .schedule.workspace_splits = i % 4 == 3 ? 3 : 0};
        set_lhs(&test, coding_of(floats[i % 3], CUBEMM_NO_TYPE, 0, 0));
        set_rhs(&test, coding_of(formats[i / 2], CUBEMM_F16, 1, i % 4 < 2 ? 0 : 64));
        emit(to, test);
    }
    for (int i = 0; i < 4; i++) {
        test_case test = {
            .name = "deep", .m = i ? 9 : 136, .n = 136, .k = 1040, .schedule.workspace_splits = i < 2 ? 0 : 3};
        set_lhs(&test, coding_of(CUBEMM_E4M3, CUBEMM_F32, 1, i % 2 ? 0 : 128));
        set_rhs(&test, coding_of(CUBEMM_E4M3, CUBEMM_F32, i % 2 ? 1 : 128, i % 2 ? 0 : 128));
        emit(to, test);
    }
}

/* Activations that may be quantised. Extreme ones would saturate a careless sum of 16 bits. */
static void visit_bytes(const visitor *to) {
    static const int64_t rows[] = {1, 2, 7, 18};
    static const data_kind kinds[] = {DATA_BYTES, DATA_EXTREME, DATA_RANDOM};
    const int variants = to->level == LEVEL_FULL ? COUNT(rows) : 1;
    uint64_t state = 3;
    for (int i = 0; i < QUANTIZED_FORMATS * COUNT(kinds) * variants; i++) {
        test_case test = {.name = "bytes", .m = rows[i % COUNT(rows)], .n = 19, .precision = CUBEMM_PRECISION_INT8};
        test.k = to->level == LEVEL_FULL ? 32 * (16 + pick(&state, 24)) : 96;
        test.data = kinds[i / variants % COUNT(kinds)];
        set_lhs(&test, coding_of(floats[pick(&state, 3)], CUBEMM_NO_TYPE, 0, 0));
        set_rhs(&test, coding_of(formats[i / variants / COUNT(kinds)], CUBEMM_F32, 1, 32 * pick(&state, 4)));
        test.batch[0] = pick(&state, 3);
        test.lhs.broadcast = pick(&state, 2) ? BATCH_0 : 0;
        test.transposed = pick(&state, 2);
        emit(to, test);
    }
}

/* CubeK's quantised tests: its integer formats on either side or both, in row-major matrices. */
static void visit_cubek(const visitor *to) {
    static const int64_t shapes[][3] = {{64, 64, 64}, {48, 80, 128}, {32, 32, 256},
                                        {32, 32, 64}, {1, 64, 64},   {32, 32, 64}};
    for (int i = 0; i < COUNT(shapes) * 9; i += to->level == LEVEL_FULL ? 1 : 7) {
        const int64_t *const shape = shapes[i / 9], block = 16 * ((i + i / 3) % 3);
        const int sides = 1 + i % 3;
        test_case test = {.name = "cubek", .m = shape[0], .n = shape[1], .k = shape[2], .data = DATA_RANDOM};
        set_lhs(&test, coding_of(sides & 1 ? formats[i / 3 % 3] : CUBEMM_F32, CUBEMM_F32, block ? 1 : 0, block));
        set_rhs(&test,
                coding_of(sides & 2 ? formats[(i / 3 + i / 9) % 3] : CUBEMM_F32, CUBEMM_F32, block, block ? 1 : 0));
        test.rhs.column_major = false;
        test.rhs_coding.scales.column_major = true;
        if (i / 9 == COUNT(shapes) - 1) {
            test.batch[0] = 3;
            test.batch[1] = 2;
        }
        emit(to, test);
    }
}

/* Batches that could pass for more rows, with scales that do and do not allow it. */
static void visit_folding(const visitor *to) {
    static const int64_t rows[] = {1, 4, 6}, blocks[] = {0, 1, 4};
    for (int i = 0; i < 9 * 4; i++) {
        test_case test = {
            .name = "folding", .m = rows[i % 3], .n = 6, .k = 32, .batch = {3}, .out = {.pitch = PITCH_DENSE}};
        set_lhs(&test, coding_of(i % 2 ? CUBEMM_I4 : CUBEMM_E4M3, CUBEMM_F32, blocks[i / 3 % 3], 16));
        set_rhs(&test, coding_of(CUBEMM_I8, CUBEMM_F16, 1, 0));
        test.lhs_coding.scales.repeated = i / 9 == 1 ? BATCH_0 : 0;
        test.lhs.column_major = i / 9 == 2;
        test.rhs.repeated = BATCH_0;
        test.rhs_coding.scales.repeated = i / 9 == 3 ? 0 : BATCH_0;
        test.transposed = i % 5 == 0;
        emit(to, test);
    }
}

static void visit_edges(const visitor *to) {
    const coding plain = coding_of(CUBEMM_F32, CUBEMM_NO_TYPE, 0, 0), planar = coding_of(CUBEMM_I8, CUBEMM_F32, 1, 64);
    const coding q4_0 = coding_of(CUBEMM_Q4_0, CUBEMM_NO_TYPE, 0, 0),
                 q8_0 = coding_of(CUBEMM_Q8_0, CUBEMM_NO_TYPE, 0, 0);
    emit_pair(to, planar, planar, (test_case){.name = "no-k", .m = 3, .n = 5, .beta = 2, .bias_type = CUBEMM_F16});
    emit_pair(to, plain, q4_0, (test_case){.name = "no-alpha", .m = 3, .n = 5, .k = 32, .scaled = true, .beta = 2});
    emit_pair(to, plain, planar, (test_case){.name = "partial-group", .m = 1, .n = 9, .k = 1376});
    emit_pair(to, q8_0, q8_0, (test_case){.name = "extremes", .m = 2, .n = 3, .k = 32, .data = DATA_EXTREME});
    emit_pair(to, plain, q4_0, (test_case){.name = "invariant", .m = 2, .n = 9, .k = 576, .batch_invariant = true});
    for (int i = 0; i < COUNT(floats); i++) {
        coding by_rows = coding_of(floats[i], CUBEMM_NO_TYPE, 0, 0);
        by_rows.data.column_major = true;
        emit_pair(to, coding_of(floats[(i + 1) % COUNT(floats)], CUBEMM_NO_TYPE, 0, 0), by_rows,
                  (test_case){.name = "row-major", .m = 2, .n = 45, .k = 29});
    }
}

/* Layers with an activation, with pointers, and in groups. Every format takes its turn, and then fp8 on both sides. */
static void visit_features(const visitor *to) {
    static const char *const names[] = {"epilogue", "pointers", "groups"};
    static const int64_t rows[] = {1, 2, 5, 16, 1, 70, 3};
    const bool full = to->level == LEVEL_FULL;
    const int kinds = COUNT(formats) + 3;
    uint64_t state = 4;
    for (int i = 0; i < kinds * COUNT(names) * (full ? 7 : 1); i++) {
        const int feature = i % COUNT(names), kind = i / COUNT(names) % kinds;
        test_case test = {.name = names[feature], .m = rows[i % COUNT(rows)], .n = full ? 40 : 8, .k = 128};
        set_lhs(&test, coding_of(floats[(i + i / 3 + i / (3 * kinds)) % 3], CUBEMM_NO_TYPE, 0, 0));
        set_rhs(&test, coding_of(formats[kind % COUNT(formats)], CUBEMM_F32, 1, pick(&state, 2) ? 0 : 64));
        if (kind >= COUNT(formats)) {
            set_lhs(&test, coding_of(CUBEMM_E4M3, kind % 3 ? CUBEMM_F32 : CUBEMM_NO_TYPE, 1, kind % 3 == 1 ? 128 : 0));
            set_rhs(&test, test.lhs_coding);
        }
        test.data = kind >= COUNT(formats) || pick(&state, 3) ? DATA_INTEGERS : DATA_RANDOM;
        if (full && kind < QUANTIZED_FORMATS && pick(&state, 4) == 0) {
            test.precision = CUBEMM_PRECISION_INT8;
            test.data = DATA_BYTES;
        }
        pick_epilogue(&test, &state);
        if (feature == 0 || pick(&state, 3) == 0) pick_activation(&test, &state);
        if (feature == 0) test.transposed = pick(&state, 4) == 0;
        if (feature == 1) pick_pointers(&test, &state);
        if (feature == 2) pick_groups(&test, test.m, &state);
        emit(to, test);
    }
}

/* More than a block of every kernel along each axis in turn, on several threads. */
static void visit_large(const visitor *to) {
    static const int64_t shapes[][3] = {{290, 70, 544}, {35, 417, 288}, {3, 7, 17184}, {1, 417, 1056}, {150, 136, 256}};
    for (int i = 0; i < COUNT(shapes) * 6; i++) {
        static const cubemm_type types[] = {CUBEMM_Q4_0, CUBEMM_Q8_0, CUBEMM_Q4_K, CUBEMM_I4, CUBEMM_I8, CUBEMM_E4M3};
        test_case test = {
            .name = "large", .m = shapes[i / 6][0], .n = shapes[i / 6][1], .k = shapes[i / 6][2], .threads = 3};
        set_lhs(&test, coding_of(floats[(i + i / 6) % 3], CUBEMM_NO_TYPE, 0, 0));
        set_rhs(&test, coding_of(types[i % 6], CUBEMM_F32, 1, 0));
        test.rhs.column_major = i % 12 != 3 && i != 8;
        test.precision = i % 6 < 3 ? CUBEMM_PRECISION_INT8 : CUBEMM_PRECISION_FULL;
        test.data = i % 6 < 3 ? DATA_BYTES : DATA_INTEGERS;
        emit(to, test);
    }
}

void visit_decoding_cases(level wanted, case_visitor *visit, void *context) {
    uint64_t state = 6;
    const visitor to = {wanted, visit, context, &state};
    if (wanted == LEVEL_HUGE) return;
    visit_layers(&to);
    visit_formats(&to);
    visit_zero_points(&to);
    visit_awkward(&to);
    visit_scales(&to);
    visit_fp8(&to);
    visit_microscaling(&to);
    visit_deep(&to);
    visit_bytes(&to);
    visit_extremes(&to);
    visit_ranges(&to);
    visit_cubek(&to);
    visit_folding(&to);
    visit_edges(&to);
    visit_features(&to);
    if (wanted == LEVEL_FULL) visit_large(&to);
}

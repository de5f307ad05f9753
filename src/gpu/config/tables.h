/* What a GPU kernel can be made of. Configs, validators, the cost model, kernels and the emulator all expand these
 * tables, each for the columns that it needs, so a column may name a function that is defined much later. */
#pragma once

#include "config/rules.h"

/* clang-format off */
/* X(word in a row, flavor, planes that share a tile or 0 for a lone unit, where its sums lie,
 *   its types, shapes and features in tile.h, its multiply-adds in a clock in plan/cost.h) */
#define CUBEMMI_FLAVORS(X) \
    X(reg,         REGISTER,    0, IN_UNIT, cubemmi_register_form,    cubemmi_unit_rate) \
    X(vec,         PLANE_VEC,   1, PARTIAL, cubemmi_plane_vec_form,   cubemmi_unit_rate) \
    X(interleaved, INTERLEAVED, 1, PARTIAL, cubemmi_interleaved_form, cubemmi_unit_rate) \
    X(mma,         MMA,         1, SPREAD,  cubemmi_mma_form,         cubemmi_core_rate) \
    X(wgmma,       WGMMA,       4, SPREAD,  cubemmi_warpgroup_form,   cubemmi_warpgroup_rate) \
    X(cmma,        CMMA,        1, OPAQUE,  cubemmi_opaque_form,      cubemmi_core_rate) \
    X(bounce,      BOUNCE,      1, OPAQUE,  cubemmi_opaque_form,      cubemmi_core_rate)

/* X(word, its scratch in writer.h, what it needs of out, the bias and aux in plan/job.h, its cost for a byte)
 * Its entry point is cubemmi_write_<word>, in global/write/. Strips take any problem that another writer refuses. */
#define CUBEMMI_WRITERS(X) \
    X(totals, cubemmi_expand_total_writer, cubemmi_takes_any_output, strip_write) \
    X(tiles,  cubemmi_expand_tile_writer,  cubemmi_takes_any_output, strip_write) \
    X(strips, cubemmi_expand_strip_writer, cubemmi_takes_any_output, strip_write) \
    X(boxes,  cubemmi_expand_tma_writer,   cubemmi_suits_tma_writer, tma_write)

/* X(word in a row, algorithm, scheduler, main loop, loaders, writer,
 *   fewest stages, most stages, the flavors that it feeds, its validator in global.h)
 * The scheduler is cubemmi_run_<word>, in batch/. A main loop in capitals has variants, and its file chooses one. */
#define CUBEMMI_ALGORITHMS(X) \
    X(direct,        DIRECT,        one_to_one, cubemmi_direct_sum,                      VECTORS,  totals, \
      1, 1,  CUBEMMI_FEEDS_vec,                       cubemmi_validate_direct) \
    X(multistage,    MULTISTAGE,    one_to_one, CUBEMMI_MULTISTAGE_LOOP,                 COPIES,   strips, \
      2, 30, CUBEMMI_FEEDS_reg | CUBEMMI_FEEDS_mma,   cubemmi_validate_multistage) \
    X(persistent,    PERSISTENT,    persistent, CUBEMMI_PERSISTENT_LOOP,                 TMA,      boxes, \
      2, 30, CUBEMMI_FEEDS_wgmma | CUBEMMI_FEEDS_mma, cubemmi_validate_persistent) \
    X(simple,        SIMPLE,        ring_spans, CUBEMMI_STAGED(cubemmi_simple_sum),      CHOSEN,   tiles, \
      1, 1,  ~CUBEMMI_FEEDS_wgmma,                    cubemmi_validate_simple) \
    X(double,        DOUBLE,        ring_spans, CUBEMMI_STAGED(cubemmi_double_sum),      CHOSEN,   tiles, \
      2, 2,  ~CUBEMMI_FEEDS_wgmma,                    cubemmi_validate_double) \
    X(ordered,       ORDERED,       ring_spans, CUBEMMI_STAGED(cubemmi_double_sum),      CHOSEN,   tiles, \
      2, 2,  ~CUBEMMI_FEEDS_wgmma,                    cubemmi_validate_ordered) \
    X(specialized,   SPECIALIZED,   ring_spans, CUBEMMI_STAGED(cubemmi_specialized_sum), CHOSEN,   tiles, \
      2, 30, ~CUBEMMI_FEEDS_wgmma,                    cubemmi_validate_specialized) \
    X(naive,         NAIVE,         spans,      cubemmi_naive_sum,                       ELEMENTS, totals, \
      1, 1,  CUBEMMI_FEEDS_reg,                       cubemmi_validate_naive) \
    X(perpendicular, PERPENDICULAR, spans,      cubemmi_perpendicular_sum,               ELEMENTS, tiles, \
      1, 1,  CUBEMMI_FEEDS_reg,                       cubemmi_validate_perpendicular) \
    X(streaming,     STREAMING,     spans,      cubemmi_streaming_sum,                   GROUPS,   totals, \
      1, 1,  CUBEMMI_FEEDS_vec,                       cubemmi_validate_streaming) \
    X(quantized,     QUANTIZED,     codes,      CUBEMMI_QUANTIZED_PARTS,                 CODES,    strips, \
      2, 5,  CUBEMMI_FEEDS_mma | CUBEMMI_FEEDS_wgmma | CUBEMMI_FEEDS_vec, cubemmi_validate_quantized)

/* X(type, name): the weights that the quantized algorithm can unpack, by cubemmi_unpack_<name> in tile/unpack.h. A row
 * for signed elements takes unsigned ones too. */
#define CUBEMMI_CODED_WEIGHTS(X) \
    X(CUBEMM_I4, i4) X(CUBEMM_I8, i8) X(CUBEMM_Q4_0, q4_0) X(CUBEMM_Q8_0, q8_0) X(CUBEMM_Q4_K, q4_k) \
    X(CUBEMM_Q5_K, q5_k) X(CUBEMM_Q6_K, q6_k) X(CUBEMM_MXFP4, mxfp4)
/* clang-format on */

typedef enum cubemmi_sums_place {
    CUBEMMI_SUMS_IN_UNIT,
    CUBEMMI_SUMS_PARTIAL, /* every lane has a part of every sum, over its own share of K */
    CUBEMMI_SUMS_SPREAD,  /* over the lanes' registers, by tensor cores, at known places */
    CUBEMMI_SUMS_OPAQUE   /* likewise, at places that only the vendor knows */
} cubemmi_sums_place;

typedef enum cubemmi_loading {
    /* With no stage, straight into registers. */
    CUBEMMI_LOADS_VECTORS,  /* whole and aligned */
    CUBEMMI_LOADS_ELEMENTS, /* from any strides */
    CUBEMMI_LOADS_GROUPS,   /* of 32 values, decoded */
    /* Pipelined: through a ring whose layout is prescribed, for tiles that form bands of rows. */
    CUBEMMI_LOADS_COPIES, /* by the planes that multiply, from any strides */
    CUBEMMI_LOADS_TMA,
    /* Staged: by whichever loaders the blueprint names. */
    CUBEMMI_LOADS_CHOSEN,
    /* Through a ring of lines that are copied as they lie, and decoded on their way to the tiles. */
    CUBEMMI_LOADS_CODES
} cubemmi_loading;

/* A scheduler's cubes have one item each, or a span of blocks that a mapping gives them, or stay for many items. */
typedef enum cubemmi_dealing { CUBEMMI_ONE_EACH, CUBEMMI_MAPPED, CUBEMMI_STAYING } cubemmi_dealing;
#define CUBEMMI_DEALS_one_to_one CUBEMMI_ONE_EACH
#define CUBEMMI_DEALS_codes CUBEMMI_ONE_EACH
#define CUBEMMI_DEALS_spans CUBEMMI_MAPPED
#define CUBEMMI_DEALS_ring_spans CUBEMMI_MAPPED
#define CUBEMMI_DEALS_persistent CUBEMMI_STAYING

#define CUBEMMI_FLAVOR_BIT(word, flavor, ...) CUBEMMI_FEEDS_##word = 1 << CUBEMM_FLAVOR_##flavor,
#define CUBEMMI_WRITER_KIND(word, ...) CUBEMMI_WRITER_##word,
enum { CUBEMMI_FLAVORS(CUBEMMI_FLAVOR_BIT) CUBEMMI_FEEDS_NOTHING = 0 };
typedef enum cubemmi_writer_kind { CUBEMMI_WRITERS(CUBEMMI_WRITER_KIND) CUBEMMI_WRITER_COUNT } cubemmi_writer_kind;

typedef struct cubemmi_flavor_row {
    bool exists;
    int planes;
    cubemmi_sums_place sums;
} cubemmi_flavor_row;

CUBEMMI_PURE cubemmi_flavor_row cubemmi_find_flavor(cubemm_flavor flavor) {
    const cubemmi_flavor_row none = CUBEMM_ZERO;
#define CUBEMMI_FLAVOR_IF(word, name, planes, sums, ...)                    \
    if (flavor == CUBEMM_FLAVOR_##name) {                                   \
        const cubemmi_flavor_row row = {true, planes, CUBEMMI_SUMS_##sums}; \
        return row;                                                         \
    }
    CUBEMMI_FLAVORS(CUBEMMI_FLAVOR_IF)
    return none;
}

typedef struct cubemmi_algorithm_row {
    cubemmi_dealing cubes;
    cubemmi_loading loads;
    cubemmi_writer_kind writer;
    int fewest_stages, most_stages, flavors;
} cubemmi_algorithm_row;

/* One that is not in the table feeds no flavor. */
CUBEMMI_PURE cubemmi_algorithm_row cubemmi_find_algorithm(cubemm_algorithm algorithm) {
    const cubemmi_algorithm_row none = CUBEMM_ZERO;
#define CUBEMMI_ALGORITHM_IF(word, name, scheduler, loop, loads, writer, fewest, most, flavors, validator)     \
    if (algorithm == CUBEMM_ALGORITHM_##name) {                                                                \
        const cubemmi_algorithm_row row = {                                                                    \
            CUBEMMI_DEALS_##scheduler, CUBEMMI_LOADS_##loads, CUBEMMI_WRITER_##writer, fewest, most, flavors}; \
        return row;                                                                                            \
    }
    CUBEMMI_ALGORITHMS(CUBEMMI_ALGORITHM_IF)
    return none;
}

/* For a flavor that exists. */
CUBEMMI_PURE bool cubemmi_can_feed(cubemm_algorithm algorithm, cubemm_flavor flavor) {
    return (cubemmi_find_algorithm(algorithm).flavors & 1 << flavor) != 0;
}

CUBEMMI_PURE bool cubemmi_is_pipelined(cubemmi_loading loads) {
    return loads == CUBEMMI_LOADS_COPIES || loads == CUBEMMI_LOADS_TMA;
}

CUBEMMI_PURE bool cubemmi_is_stageless(cubemmi_loading loads) {
    return loads == CUBEMMI_LOADS_VECTORS || loads == CUBEMMI_LOADS_ELEMENTS || loads == CUBEMMI_LOADS_GROUPS;
}

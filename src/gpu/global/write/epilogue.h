/* From finished sums to what is stored. A writer only moves values: all the arithmetic is here, so every writer rounds
 * alike. The types of out, the bias and aux are run-time values, which cost a branch and not a kernel. */
#pragma once

#include "gpu/config/global.h"
#include "gpu/global/write/activation.h"
#include "gpu/tile/accumulator.h"

/* A plane's number in its team, and the shared memory that it may use. */
typedef struct cubemmi_seat {
    int plane;
    cubemmi_shared memory;
} cubemmi_seat;

/* A writer's entry point, which every unit that holds sums of the block calls. */
typedef void (*cubemmi_writer)(cubemmi_global_config global, const cubemmi_arguments *arguments,
                               const cubemmi_work *work, cubemmi_accumulator *sums, cubemmi_seat seat);

typedef enum cubemmi_term { CUBEMMI_TERM_OUT, CUBEMMI_TERM_BIAS, CUBEMMI_TERM_AUX } cubemmi_term;

CUBEMMI_DEVICE const cubemmi_view *cubemmi_view_for(const cubemmi_epilogue *epilogue, cubemmi_term term) {
    return term == CUBEMMI_TERM_AUX ? &epilogue->aux : term == CUBEMMI_TERM_BIAS ? &epilogue->bias : &epilogue->out;
}

enum { CUBEMMI_MAX_FETCHED_WORDS = 64 };

/* Reads the elements that go with a piece's sums, as an array of their type; but see aux_type. */
typedef void (*cubemmi_fetcher)(uint32_t *words, const cubemmi_epilogue *epilogue, cubemmi_term term,
                                const void *place);

/* A few of a unit's sums. All but `place` is constant. */
typedef struct cubemmi_piece {
    cubemm_type type;
    int first, count;
    int repeats, stride;  /* under a light epilogue, so many bands this far apart share what is fetched */
    cubemm_type aux_type; /* if it is known; then aux is fetched as it is, for want of registers */
    const void *place;    /* the writer's own, for its fetcher */
} cubemmi_piece;

CUBEMMI_DEVICE void cubemmi_add_fetched(cubemmi_accumulator *sums, cubemmi_piece piece, cubemmi_number scale,
                                        const uint32_t *words) {
    CUBEMMI_UNROLL
    for (int i = 0; i < piece.repeats * piece.count; i++)
        cubemmi_add_product(sums, piece.type, piece.first + i / piece.count * piece.stride + i % piece.count, scale,
                            cubemmi_unpack(words, i % piece.count, piece.type));
}

/* The loop is rolled: it works on the first few sums, and then moves all of them, and aux, round. */
CUBEMMI_DEVICE void cubemmi_activate_in_turns(float *sums, int count, uint32_t *aux, cubemm_type aux_type,
                                              const cubemmi_epilogue *epilogue) {
    enum { MOST = 4 };
    const int together = cubemmi_min(count, MOST), size = cubemmi_size_of(aux_type);
    const int words = count * size / 4, used = together * size / 4;
    CUBEMMI_ROLLED
    for (int done = 0; done < count; done += together) {
        float values[MOST] = CUBEMM_ZERO, others[MOST] = CUBEMM_ZERO;
        uint32_t first[MOST] = CUBEMM_ZERO;
        CUBEMMI_UNROLL
        for (int i = 0; i < together; i++) {
            values[i] = cubemmi_copy_f32(sums[i]);
            others[i] = cubemmi_unpack(aux, i, aux_type).f32;
            first[i] = aux[i];
        }
        cubemmi_activate_f32(values, others, together, epilogue);
        CUBEMMI_UNROLL
        for (int i = 0; i < words; i++) aux[i] = i < words - used ? aux[i + used] : first[i - (words - used)];
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++)
            sums[i] = cubemmi_copy_f32(i < count - together ? sums[i + together] : values[i - (count - together)]);
    }
}

/* If aux has saved the sums in 16 bits, it is those values that are activated. */
CUBEMMI_DEVICE void cubemmi_activate_floats(cubemmi_epilogue_kind kind, float *sums, cubemmi_piece piece, uint32_t *aux,
                                            const cubemmi_epilogue *epilogue) {
    const cubemm_type fetched = piece.aux_type ? piece.aux_type : CUBEMM_F32;
    const bool any = kind == CUBEMMI_EPILOGUE_ANY;
    if (any && piece.aux_type != CUBEMM_F32 && epilogue->aux_role == CUBEMM_AUX_SAVE &&
        epilogue->aux.type != CUBEMM_F32) {
        CUBEMMI_UNROLL
        for (int i = 0; i < piece.count; i++)
            sums[i] = cubemmi_as_stored(sums[i], piece.aux_type ? piece.aux_type : epilogue->aux.type);
    }
    if (!any || epilogue->has_common_activation)
        cubemmi_activate_common(sums, piece.count, &epilogue->curve);
    else
        cubemmi_activate_in_turns(sums, piece.count, aux, fetched, epilogue);
    if (epilogue->aux_role != CUBEMM_AUX_GATE) return;
    CUBEMMI_UNROLL
    for (int i = 0; i < piece.count; i++) sums[i] = cubemmi_mul_f32(sums[i], cubemmi_unpack(aux, i, fetched).f32);
}

/* In their order. A writer asks for only some if it stores aux before the last, or added before the loop over K. */
enum { CUBEMMI_STEP_SCALE = 1, CUBEMMI_STEP_ADD = 2, CUBEMMI_STEP_ACTIVATE = 4, CUBEMMI_EVERY_STEP = 7 };

/* Rounds after alpha, after adding beta * out, after adding the bias, and then as the activation does. A constant kind
 * leaves only its own instructions. Under LIGHT, the caller asks to add only if there is a bias. */
CUBEMMI_DEVICE void cubemmi_apply_epilogue(cubemmi_epilogue_kind kind, int steps, const cubemmi_epilogue *epilogue,
                                           cubemmi_accumulator *sums, cubemmi_piece piece, cubemmi_fetcher fetch) {
    const cubemm_type type = piece.type;
    const bool light = kind == CUBEMMI_EPILOGUE_LIGHT;
    if (steps & CUBEMMI_STEP_SCALE && !epilogue->unscaled) {
        CUBEMMI_UNROLL
        for (int i = piece.first; i < piece.first + piece.count; i++)
            cubemmi_set_sum(sums, type, i, cubemmi_multiply(type, epilogue->alpha, cubemmi_get_sum(sums, type, i)));
    }
    if (steps & CUBEMMI_STEP_ADD) { /* the old output and the bias share their code */
        CUBEMMI_ROLLED
        for (int is_bias = light || !epilogue->reads_out; is_bias < (light || epilogue->bias.type ? 2 : 1); is_bias++) {
            uint32_t words[CUBEMMI_MAX_FETCHED_WORDS];
            fetch(words, epilogue, is_bias ? CUBEMMI_TERM_BIAS : CUBEMMI_TERM_OUT, piece.place);
            cubemmi_add_fetched(sums, piece, is_bias ? cubemmi_one() : epilogue->beta, words);
        }
    }
    if (!(steps & CUBEMMI_STEP_ACTIVATE) || (type != CUBEMM_F32 && type != CUBEMM_F64) || !epilogue->activates) return;
    if (light && type == CUBEMM_F32) {
        cubemmi_rectify(&sums->f32[piece.first], piece.count);
        return;
    }
    uint32_t aux[CUBEMMI_MAX_FETCHED_WORDS / 4] = CUBEMM_ZERO;
    if (epilogue->reads_aux) fetch(aux, epilogue, CUBEMMI_TERM_AUX, piece.place);
    if (type == CUBEMM_F32) cubemmi_activate_floats(kind, &sums->f32[piece.first], piece, aux, epilogue);
    CUBEMMI_UNROLL
    for (int i = 0; i < (type == CUBEMM_F64 ? piece.count : 0); i++)
        sums->f64[piece.first + i] =
            cubemmi_activated_f64(sums->f64[piece.first + i], cubemmi_unpack(aux, i, type).f64, epilogue);
}

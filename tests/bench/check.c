#include "check.h"
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { LHS_STREAM, RHS_STREAM, OUT_STREAM, BIAS_STREAM };

static void fill(const bench_matrix *matrix, int64_t copies, uint64_t stream) {
    const int64_t count = copies * matrix->copy_bytes / (int64_t)cubemm_storage_size(matrix->type, 1);
    backend_fill(matrix->data, matrix->type, count, stream << 56);
}

void pose_work(const bench_work *work, bench_answer *answer) {
    fill(&work->lhs, work->lhs.copies, LHS_STREAM);
    fill(&work->rhs, work->rhs.copies, RHS_STREAM);
    fill(&work->out, work->out.copies, OUT_STREAM);
    if (work->bias.type) fill(&work->bias, 1, BIAS_STREAM);
    answer->work = work;
    backend_compute_references(work, answer->references);
}

void reset_output(const bench_work *work) {
    const uint8_t nan_byte = 0xFF;
    if (work->shape.traits & TRAIT_ACCUMULATE)
        fill(&work->out, 1, OUT_STREAM);
    else
        backend_set_bytes(work->out.data, nan_byte, (size_t)work->out.copy_bytes);
}

static double epsilon_of(cubemm_type type) {
    switch (type) {
    case CUBEMM_F64: return 0x1p-52;
    case CUBEMM_F32: return 0x1p-23;
    case CUBEMM_F16: return 0x1p-10;
    case CUBEMM_BF16: return 0x1p-7;
    default: return 0;
    }
}

/* Partial sums of random terms stay near the root of their squares, and each addition may lose a last place of that:
 * tensor cores truncate, so the losses need not cancel. A peer may round the product before it adds to it. */
static double tolerance(const bench_work *work, const bench_reference *reference) {
    const double smallest_normal_f16 = 0x1p-14, short_loss = 0x1p-7;
    const bool is_short = work->shape.precision || work->shape.type == CUBEMM_E4M3; /* tf32's inputs, or fp8's sums */
    const double sum_epsilon = fmin(epsilon_of(work->out.type), epsilon_of(CUBEMM_F32));
    const double sum_loss = sum_epsilon * (double)(work->shape.k + 16) + (is_short ? short_loss : 0);
    const double magnitude =
        fabs(reference->product) + fabs(reference->before) + fabs(reference->bias) + smallest_normal_f16;
    const double steepest_slope = work->shape.traits & TRAIT_GELU ? 1.13 : 1;
    return steepest_slope * (sum_loss * sqrt(reference->squares) + 1.5 * epsilon_of(work->out.type) * magnitude);
}

static double expected_value(const bench_work *work, const bench_reference *reference) {
    const double z = reference->product + reference->before + reference->bias, root_of_2_over_pi = 0.7978845608028654;
    return work->shape.traits & TRAIT_GELU ? z / 2 * (1 + tanh(root_of_2_over_pi * (z + 0.044715 * z * z * z))) : z;
}

bool is_output_right(const bench_answer *answer, const char *contender) {
    static bench_sample samples[MAX_SAMPLES];
    const bench_work *const work = answer->work;
    int wrong = 0, example = 0;
    backend_sample_output(work, samples);
    for (int i = 0; i < work->samples; i++) {
        const bench_reference *const reference = &answer->references[i];
        if (fabs(samples[i].value - expected_value(work, reference)) <= tolerance(work, reference)) continue;
        wrong++;
        example = i;
    }
    if (!wrong) return true;
    const bench_shape_words words = shape_words(&work->shape);
    const bench_sample *const sample = &samples[example];
    fprintf(stderr, "WRONG %s, %s: %d of %d samples; [%" PRId64 ", %" PRId64 ", %" PRId64 "] is %.9g, not %.9g\n",
            words.whole, contender, wrong, work->samples, sample->batch, sample->row, sample->col, sample->value,
            expected_value(work, &answer->references[example]));
    return false;
}

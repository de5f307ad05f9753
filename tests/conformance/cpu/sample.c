#include "sample.h"
#include "../activation.h"
#include "../at_once.h"
#include "../element.h"
#include "../report.h"
#include <math.h>
#include <stdio.h>

enum { LONGEST = 300, MOST_BATCHES = 2, ELEMENTS = 2 * MOST_BATCHES * LONGEST * 80 };
enum { LHS, RHS, OUT, BIAS, AUX, OPERANDS };

typedef struct dice {
    uint64_t seed, throws;
} dice;

static int roll(dice *d, int limit) {
    return (int)(mix(d->seed, d->throws++) % (uint64_t)limit);
}

static cubemm_tensor draw_operand(dice *d, int which, cubemm_type type, int64_t batches, int64_t rows, int64_t cols,
                                  double value) {
    static double memory[OPERANDS][ELEMENTS];
    const int64_t gap = roll(d, 8) ? 1 : 2, area = gap * rows * cols, shape[] = {batches, rows, cols};
    const int64_t by_rows[] = {area, gap * cols, gap}, by_columns[] = {area, gap, gap * rows};
    const size_t size = cubemm_type_size(type), bytes = (size_t)(batches * area) * size;
    char *const data = (char *)memory[which];
    store_element(type, data, value);
    for (size_t done = size; done < bytes; done *= 2)
        memcpy(data + done, data, done < bytes - done ? done : bytes - done);
    const int skipped = batches == 1;
    return cubemm_strided(data, type, 3 - skipped, shape + skipped, (roll(d, 3) ? by_rows : by_columns) + skipped);
}

static const cubemm_kernel *draw_kernel(dice *d) {
    for (;;) {
        const cubemm_kernel *const kernel = cubemm_cpu_kernel(roll(d, cubemm_cpu_kernel_count()));
        const cubemm_type type = kernel->blueprint.lhs;
        if (type >= CUBEMM_F32 && type <= CUBEMM_BF16 && kernel->blueprint.rhs == type) return kernel;
    }
}

static cubemm_type draw_output_type(dice *d, cubemm_type input, bool wide) {
    if (!is_half_type(input)) return input;
    if (roll(d, 3) == 0) return CUBEMM_F32;
    return wide || roll(d, 2) ? CUBEMM_BF16 : CUBEMM_F16;
}

/* An e5m2 is the top of an f16, and a block of q8_0 is an f16 times its codes. */
static cubemm_tensor draw_quantized(dice *d, int64_t k, int64_t n, double value) {
    static uint16_t memory[ELEMENTS];
    const uint16_t half = cubemm_f16_from_f32((float)value);
    const bool blocks = k % 32 == 0 && isfinite(value) && roll(d, 4);
    memset(memory, blocks ? 1 : half >> 8, (size_t)(2 * k * n));
    for (int64_t i = 0; blocks && i < k * n / 32; i++) memory[17 * i] = half;
    return cubemm_transposed(cubemm_row_major(memory, blocks ? CUBEMM_Q8_0 : CUBEMM_E5M2, n, k));
}

static void draw_epilogue(dice *d, call *c, int64_t batches, int64_t m, int64_t n, double aux, bool wide) {
    cubemm_options *const options = &c->options;
    if (roll(d, 2)) options->bias = draw_operand(d, BIAS, c->out.type, 1, roll(d, 2) ? m : 1, n, 1);
    if (roll(d, 2)) options->activation = nth_activation(1 + roll(d, ACTIVATIONS - 1 - wide));
    options->activation_parameter = 1.5;
    if (options->activation != CUBEMM_ACTIVATION_CUSTOM && options->activation)
        options->aux_role = nth_aux_role(roll(d, AUX_ROLES - 1));
    if (options->aux_role)
        options->aux =
            draw_operand(d, AUX, c->out.type, batches, m, n, options->aux_role == CUBEMM_AUX_DERIVATIVE ? aux : 1);
}

/* Two groups, which share the one matrix of rhs. */
static void draw_groups(dice *d, call *c, int64_t m) {
    static int32_t counts[2], backwards[LONGEST];
    const int64_t shape[] = {2, c->rhs.shape[0], c->rhs.shape[1]},
                  strides[] = {0, c->rhs.strides[0], c->rhs.strides[1]};
    counts[0] = roll(d, (int)m);
    counts[1] = (int32_t)m - counts[0];
    for (int32_t i = 0; i < m; i++) backwards[i] = (int32_t)m - 1 - i;
    c->rhs = cubemm_strided(c->rhs.data, c->rhs.type, 3, shape, strides);
    c->options.groups.counts = counts;
    if (roll(d, 2)) c->options.groups.gather = backwards;
    if (roll(d, 2)) c->options.groups.scatter = backwards;
}

bool sample_draw(sample *self, uint64_t seed, sample_values values, bool wide) {
    dice thrown = {seed, 0}, *const d = &thrown;
    const cubemm_kernel *const kernel = draw_kernel(d);
    const cubemm_type input = kernel->blueprint.lhs, type = draw_output_type(d, input, wide);
    const bool quantized = input != CUBEMM_F64 && roll(d, 5) == 0;
    const int64_t batches = 1 + roll(d, MOST_BATCHES), m = 1 + roll(d, roll(d, 2) ? 8 : 80);
    const int64_t n = 1 + roll(d, roll(d, 3) ? 80 : 8);
    const int64_t k = quantized && roll(d, 2) ? 32 + 32 * roll(d, 9) : 1 + roll(d, roll(d, 2) ? 9 : LONGEST);
    call *const c = &self->call;
    cubemm_options *const options = &c->options;
    cubemm_plan plan;
    *self = (sample){.call = {.alpha = values.alpha, .beta = roll(d, 2) ? values.beta : 0, .options.threads = 1}};
    c->lhs = draw_operand(d, LHS, input, batches, m, k, values.lhs);
    c->rhs = quantized ? draw_quantized(d, k, n, values.rhs)
                       : draw_operand(d, RHS, input, roll(d, 2) ? batches : 1, k, n, values.rhs);
    c->out = draw_operand(d, OUT, type, batches, m, n, 1);
    draw_epilogue(d, c, batches, m, n, values.aux, wide);
    if (batches == 1 && roll(d, 4) == 0) draw_groups(d, c, m);
    if (quantized && isfinite(values.lhs) && roll(d, 2)) options->precision = CUBEMM_PRECISION_INT8;
    options->batch_invariant = roll(d, 8) == 0;
    if (roll(d, 3) == 0) options->threads = options->workers = 2, options->parallel_for = run_in_turn;
    if (!quantized && roll(d, 2))
        options->kernel = kernel;
    else if (!quantized && c->rhs.rank == 2 && roll(d, 3) == 0 &&
             cubemm_pack_rhs(&self->packed, input, m, c->rhs, NULL))
        report_fatal("packing failed");
    options->packed_rhs = self->packed;
    if (cubemm_plan_gemm(&plan, c->alpha, c->lhs, c->rhs, c->beta, c->out, options)) {
        if (!options->kernel) report_fatal("a sample was refused");
        return false;
    }
    snprintf(self->name, sizeof self->name, "sample %d, %dx%dx%d into %s by %s, activation %d, aux %d", (int)seed,
             (int)m, (int)n, (int)k, cubemm_type_name(type), plan.kernel->name, (int)options->activation,
             (int)options->aux_role);
    return true;
}

cubemm_status sample_call(const sample *self) {
    const call *const c = &self->call;
    return cubemm_gemm(c->alpha, c->lhs, c->rhs, c->beta, c->out, &c->options);
}

void sample_release(sample *self) {
    cubemm_packed_destroy(self->packed);
}

#include "activation.h"
#include "at_once.h"
#include "backend.h"
#include "crossing.h"
#include "element.h"
#include "report.h"
#include <math.h>
#include <stdlib.h>

enum { CANARY_BYTES = 256 };

/* Guard pages can touch only one end of an operand at a time. */
static bool is_at_end(const crossing *test) {
    return test->seed % 4 != 0;
}

static double uniform_at(uint64_t seed, const operand *matrix, const char *at) {
    return (double)(mix(seed, (uint64_t)(at - matrix->image)) >> 11) * 0x1p-51 - 2;
}

/* coded_load gives any bits to a type that is never decoded. That suits integers, but not f64. */
static void refill_doubles(coded_input *input, const int64_t *batch, int64_t lines, int64_t k, uint64_t seed) {
    for (int64_t i = 0; i < batch_count(batch) * lines * k; i++) {
        char *const at = operand_element(&input->data, batch, i / k / lines, i / k % lines, i % k);
        input->values[i] = uniform_at(seed, &input->data, at);
        input->magnitudes[i] = fabs(input->values[i]);
        store_element(CUBEMM_F64, at, input->values[i]);
    }
    operand_upload(&input->data);
}

static void load_input(coded_input *input, const crossing *test, const coding *form, const int64_t *batch,
                       int64_t lines) {
    const uint64_t seed = mix(test->seed, form == &test->rhs);
    coded_lay_out(input, form, batch, lines, test->k);
    coded_load(input, batch, test->data, seed, is_at_end(test));
    if (form->type == CUBEMM_F64) refill_doubles(input, batch, lines, test->k, seed);
}

/* Out, the bias or aux. What must not be read stays poisoned. Returns a copy of its image. */
static char *load_matrix(const crossing_job *self, operand *matrix, bool is_read, uint64_t seed) {
    const crossing *const test = &self->test;
    const cubemm_type type = matrix->tensor.type;
    operand_allocate(matrix, is_at_end(test));
    memset(matrix->image, POISON, matrix->bytes);
    for (int64_t i = 0; is_read && i < count_routes(&self->routes); i++) {
        const route way = route_at(&self->routes, i);
        for (int64_t col = 0; col < test->n; col++) {
            char *const at = matrix->image + byte_of_element(test, matrix, way, col);
            store_element(type, at, uniform_at(seed, matrix, at) * (is_integer_type(type) ? 1e9 : 2));
        }
    }
    operand_upload(matrix);
    return memcpy(allocate_zeros(matrix->bytes, 1), matrix->image, matrix->bytes);
}

static void load_outputs(crossing_job *self) {
    const crossing *const test = &self->test;
    const epilogue *const form = &test->epilogue;
    const size_t margin = backend.is_host ? 0 : CANARY_BYTES;
    const bool reads_out = test->beta != 0 || test->bias_kind == BIAS_IS_OUT || form->aux_is_out;
    self->out = operand_lay_out(test->out_type, batch_of_rows(test), test->m, test->n, test->out, margin);
    self->old_out = load_matrix(self, &self->out, reads_out, 1);
    if (test->bias_kind == BIAS_OWN) {
        self->bias = operand_lay_out(test->bias_type, test->batch, test->m, test->n, test->bias, 0);
        free(load_matrix(self, &self->bias, true, 2));
    }
    if (!form->role || form->aux_is_out) return;
    self->aux = operand_lay_out(form->aux_type, batch_of_rows(test), test->m, test->n, form->aux, margin);
    self->old_aux = load_matrix(self, &self->aux, reads_aux(form), 3);
}

/* Some lines of one matrix of an operand, as a tensor of their own. */
static cubemm_tensor lines_of(const operand *whole, const int64_t *batch, int64_t index, int64_t first, int64_t count) {
    const cubemm_tensor *const tensor = &whole->tensor;
    if (!tensor->type) return *tensor;
    const int64_t offset = operand_batch_offset(whole, batch, index) + first * operand_stride(whole, 1);
    const int64_t bytes = offset / values_in_block(tensor->type) * (int64_t)cubemm_storage_size(tensor->type, 1);
    const int64_t shape[] = {count, tensor->shape[tensor->rank - 1]};
    return cubemm_strided((char *)tensor->data + bytes, tensor->type, 2, shape, tensor->strides + tensor->rank - 2);
}

static cubemm_tensor coded_lines_of(const coded_input *whole, const int64_t *batch, int64_t index, int64_t first,
                                    int64_t count) {
    const cubemm_scales *const scales = &whole->tensor.scales;
    cubemm_tensor part = lines_of(&whole->data, batch, index, first, count);
    part.scales = *scales;
    part.scales.data =
        lines_of(&whole->scales, batch, index, scales->block_rows ? first / scales->block_rows : 0, 1).data;
    part.scales.strides[0] = operand_stride(&whole->scales, 1);
    part.scales.strides[1] = operand_stride(&whole->scales, 0);
    return part;
}

cubemm_status crossing_load(crossing_job *self, const crossing *given) {
    const crossing *const test = &self->test;
    call *const c = &self->call;
    memset(self, 0, sizeof *self);
    self->test = *given;
    self->routes = routes_lay_out(&test->groups, test->batch, test->m);
    routes_allocate(&self->routes, is_at_end(test));
    routes_fill(&self->routes);
    load_input(&self->lhs, test, &test->lhs, batch_of_rows(test), count_sources(&test->groups, test->m));
    load_input(&self->rhs, test, &test->rhs, test->batch, test->n);
    load_outputs(self);
    c->alpha = test->alpha;
    c->beta = test->beta;
    c->lhs = self->lhs.tensor;
    c->rhs = cubemm_transposed(self->rhs.tensor);
    c->out = operand_argument(&self->out);
    c->options.error = &self->error;
    c->options.bias = operand_argument(bias_of(self));
    c->options.aux = operand_argument(aux_of(self));
    c->options.groups = routes_argument(&self->routes);
    c->options.precision = test->precision;
    c->options.batch_invariant = test->batch_invariant;
    set_epilogue(&c->options, &test->epilogue);
    if (!test->packed_rows) return CUBEMM_OK;
    const cubemm_tensor matrix = cubemm_transposed(coded_lines_of(&self->rhs, test->batch, 0, 0, test->n));
    const cubemm_status status = cubemm_pack_rhs(&self->packed, c->lhs.type, test->packed_rows, matrix, &c->options);
    c->options.packed_rhs = self->packed;
    c->rhs.data = NULL;
    return status;
}

void crossing_release(crossing_job *self) {
    coded_release(&self->lhs);
    coded_release(&self->rhs);
    operand_release(&self->out);
    operand_release(&self->bias);
    operand_release(&self->aux);
    routes_release(&self->routes);
    cubemm_packed_destroy(self->packed);
    free(self->old_out);
    free(self->old_aux);
}

typedef struct worker_phase {
    const cubemm_plan *plan;
    const call *call;
    int64_t phase;
    cubemm_status statuses[MOST_CROSSING_THREADS];
} worker_phase;

static void run_worker(void *argument, int index) {
    worker_phase *const own = argument;
    const call *const c = own->call;
    cubemm_options options = c->options;
    if (index) options.error = NULL;
    own->statuses[index] = cubemm_run_worker(own->plan, own->phase, index, options.workers, c->lhs.data, c->rhs.data,
                                             c->out.data, &options);
}

static cubemm_status run_workers(const cubemm_plan *plan, const call *c) {
    for (worker_phase all = {plan, c, 0, {CUBEMM_OK}}; all.phase < plan->phases; all.phase++) {
        run_at_once(NULL, run_worker, &all, c->options.workers);
        for (int i = 0; i < c->options.workers; i++)
            if (all.statuses[i] != CUBEMM_OK) return all.statuses[i];
    }
    return CUBEMM_OK;
}

static void set_threading(cubemm_options *options, manner how) {
    options->threads = how.threading == OWN_THREADS || how.threading == A_POOL ? how.threads : 0;
    options->workers = how.threads - options->threads;
    options->parallel_for = how.threading == A_PARALLEL_FOR ? run_at_once : NULL;
    if (how.threading == A_POOL && cubemm_pool_create(&options->pool, options)) report_fatal(options->error->message);
}

static cubemm_status launch(const cubemm_plan *plan, call *c, manner how) {
    if (!how.planned) return backend.gemm(c->alpha, c->lhs, c->rhs, c->beta, c->out, &c->options);
    c->options.lhs_scales = c->lhs.scales.data;
    c->options.rhs_scales = c->rhs.scales.data;
    if (how.threading == WORKERS) return run_workers(plan, c);
    return backend.run(plan, c->lhs.data, c->rhs.data, c->out.data, &c->options);
}

static void restore(const operand *matrix, const char *old) {
    if (old) memcpy(matrix->image, old, matrix->bytes);
    operand_upload(matrix);
}

cubemm_status crossing_call(crossing_job *self, call c, manner how) {
    operand workspace = {0};
    restore(&self->out, self->old_out);
    restore(&self->aux, self->old_aux);
    set_threading(&c.options, how);
    c.options.workspace_size = how.has_workspace ? SIZE_MAX : 0;
    cubemm_status status = backend.plan(&self->plan, c.alpha, c.lhs, c.rhs, c.beta, c.out, &c.options);
    c.options.workspace_size = workspace.bytes = how.has_workspace ? self->plan.workspace_size : 0;
    if (workspace.bytes) {
        operand_allocate(&workspace, true);
        memset(workspace.image, POISON, workspace.bytes);
        operand_upload(&workspace);
        c.options.workspace = workspace.memory;
    }
    /* A GPU's choice may depend on the size that is offered. */
    if (how.has_workspace) status = backend.plan(&self->plan, c.alpha, c.lhs, c.rhs, c.beta, c.out, &c.options);
    if (status == CUBEMM_OK || !how.planned) status = launch(&self->plan, &c, how);
    operand_download(&self->out);
    operand_download(&self->aux);
    operand_release(&workspace);
    cubemm_pool_destroy(c.options.pool);
    return status;
}

call crossing_row_alone(const crossing_job *self, route way) {
    const int64_t *const batch = self->test.batch;
    call c = self->call;
    c.lhs = coded_lines_of(&self->lhs, batch, way.batch, way.source, 1);
    c.rhs = cubemm_transposed(coded_lines_of(&self->rhs, batch, way.batch, 0, self->test.n));
    c.out = lines_of(&self->out, batch, way.batch, way.row, 1);
    c.options.bias = lines_of(bias_of(self), batch, way.batch, way.row, 1);
    c.options.aux = lines_of(aux_of(self), batch, way.batch, way.row, 1);
    c.options.groups = (cubemm_groups){NULL, NULL, NULL};
    return c;
}

#include "job.h"
#include "activation.h"
#include "backend.h"
#include "element.h"
#include "report.h"
#include <stdlib.h>
#include <string.h>

enum { CANARY_BYTES = 4096 };

/* Canaries show a stray write on any device. Without them, guard pages and memory checkers see stray reads too. */
static size_t margin_of(const test_case *test) {
    return backend.is_host || test->seed % 4 == 0 ? 0 : CANARY_BYTES;
}

static cubemm_tensor argument_of(const job *self, const operand *tensor) {
    return self->test.transposed ? cubemm_transposed(operand_argument(tensor)) : operand_argument(tensor);
}

static cubemm_tensor input_argument(const job *self, bool is_rhs) {
    const operands *const data = &self->data;
    if (!decodes(&self->test)) return argument_of(self, is_rhs ? &data->rhs : &data->lhs);
    const cubemm_tensor lines = is_rhs ? data->coded_rhs.tensor : data->coded_lhs.tensor;
    return is_rhs != self->test.transposed ? cubemm_transposed(lines) : lines;
}

static void bind_tensors(job *self) {
    const test_case *const test = &self->test;
    const operands *const data = &self->data;
    call *const arguments = &self->call;
    arguments->lhs = input_argument(self, test->transposed);
    arguments->rhs = input_argument(self, !test->transposed);
    arguments->out = argument_of(self, &data->out);
    arguments->options.bias = argument_of(self, test->bias_kind == BIAS_IS_OUT ? &data->out : &data->bias);
    arguments->options.aux = argument_of(self, test->epilogue.aux_is_out ? &data->out : &data->aux);
    arguments->options.groups = routes_argument(&data->routes);
    if (!test->planned) return;
    arguments->options.lhs_scales = arguments->lhs.scales.data;
    arguments->options.rhs_scales = arguments->rhs.scales.data;
    arguments->options.lhs_zero_points = arguments->lhs.zero_points.data;
    arguments->options.rhs_zero_points = arguments->rhs.zero_points.data;
}

static void lay_out_inputs(operands *data, const test_case *test) {
    const int64_t rows = count_sources(&test->groups, test->m);
    const placement lhs = place_by_row(&test->groups, test->lhs), rhs = place_by_group(&test->groups, test->rhs);
    if (!decodes(test)) {
        data->lhs = operand_lay_out(test->lhs_type, test->batch, rows, test->k, lhs, 0);
        data->rhs = operand_lay_out(test->rhs_type, test->batch, test->k, test->n, rhs, 0);
        if (test->data == DATA_UNREAD) data->lhs.tensor.data = data->rhs.tensor.data = NULL;
        return;
    }
    coding lhs_form = test->lhs_coding, rhs_form = test->rhs_coding;
    lhs_form.type = test->lhs_type;
    lhs_form.data = lhs;
    rhs_form.type = test->rhs_type;
    rhs_form.data = transposed_placement(rhs);
    coded_lay_out(&data->coded_lhs, &lhs_form, test->batch, rows, test->k);
    coded_lay_out(&data->coded_rhs, &rhs_form, test->batch, test->n, test->k);
}

static void lay_out_operands(operands *data, const test_case *test) {
    const grouping *const groups = &test->groups;
    const epilogue *const form = &test->epilogue;
    const int64_t *const batch = test->batch, m = test->m, n = test->n;
    lay_out_inputs(data, test);
    data->out = operand_lay_out(test->out_type, batch, m, n, place_by_row(groups, test->out), margin_of(test));
    if (test->bias_kind == BIAS_OWN) data->bias = operand_lay_out(test->bias_type, batch, m, n, test->bias, 0);
    if (form->role && !form->aux_is_out)
        data->aux = operand_lay_out(form->aux_type, batch, m, n, place_by_row(groups, form->aux),
                                    reads_aux(form) ? 0 : margin_of(test));
    data->routes = routes_lay_out(groups, batch, m);
}

void job_lay_out(job *self, const test_case *test) {
    call *const arguments = &self->call;
    memset(self, 0, sizeof *self);
    self->test = *test;
    if (is_integer_type(test->out_type)) memset(&self->test.epilogue, 0, sizeof test->epilogue);
    if (test->epilogue.aux_is_out || !test->epilogue.aux_type) self->test.epilogue.aux_type = test->out_type;
    lay_out_operands(&self->data, &self->test);
    bind_tensors(self);
    set_epilogue(&arguments->options, &self->test.epilogue);
    arguments->alpha = alpha_of(test);
    arguments->beta = test->beta;
    arguments->options.threads = test->threads;
    arguments->options.workspace_size = test->no_workspace ? 0 : SIZE_MAX;
    arguments->options.kernel = test->kernel;
    arguments->options.precision = test->precision;
    arguments->options.batch_invariant = test->batch_invariant;
    arguments->options.error = &self->error;
    arguments->options.schedule = has_schedule(test) ? &self->test.schedule : NULL;
}

cubemm_status job_plan(job *self, const test_case *test) {
    const call *const arguments = &self->call;
    job_lay_out(self, test);
    return backend.plan(&self->plan, arguments->alpha, arguments->lhs, arguments->rhs, arguments->beta, arguments->out,
                        &arguments->options);
}

static void poison(const operand *memory) {
    if (memory->image) memset(memory->image, POISON, memory->bytes);
}

static void fill_written(job *self) {
    const operand *const all[] = {&self->data.out, &self->data.aux, &self->workspace};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) poison(all[i]);
    reference_fill_outputs(&self->test, &self->data);
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) operand_upload(all[i]);
}

void job_fill(job *self) {
    const operand *const all[] = {&self->data.lhs, &self->data.rhs, &self->data.bias};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) poison(all[i]);
    reference_fill_inputs(&self->expected, &self->test, &self->data);
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) operand_upload(all[i]);
    routes_fill(&self->data.routes);
    fill_written(self);
}

static void load_coded_inputs(operands *data, const test_case *test, bool at_end) {
    static const int64_t no_batch[CUBEMMI_MAX_BATCH_RANK];
    const coded_data kind = test->data == DATA_RANDOM    ? CODED_RANDOM
                            : test->data == DATA_BYTES   ? CODED_BYTES
                            : test->data == DATA_EXTREME ? CODED_EXTREME
                                                         : CODED_EXACT;
    if (kind == CODED_EXACT && test->data != DATA_INTEGERS) report_fatal("a case that decodes cannot have this data");
    coded_load(&data->coded_lhs, test->groups.present ? no_batch : test->batch, kind, test->seed, at_end);
    coded_load(&data->coded_rhs, test->batch, kind, test->seed + 1, at_end);
}

void job_load(job *self, bool at_end) {
    operands *const data = &self->data;
    const size_t workspace_size = self->test.no_workspace ? 0 : self->plan.workspace_size;
    const bool has_plain_inputs = self->test.data != DATA_UNREAD && !decodes(&self->test);
    operand *const all[] = {&data->lhs, &data->rhs, &data->bias, &data->out, &data->aux, &self->workspace};
    const bool present[] = {has_plain_inputs,    has_plain_inputs,  self->test.bias_kind == BIAS_OWN, true,
                            data->aux.bytes > 0, workspace_size > 0};
    self->workspace.bytes = workspace_size + margin_of(&self->test);
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        if (present[i]) operand_allocate(all[i], at_end);
    if (decodes(&self->test)) load_coded_inputs(data, &self->test, at_end);
    routes_allocate(&data->routes, at_end);
    job_fill(self);
    bind_tensors(self);
    self->call.options.workspace = self->workspace.memory;
    self->call.options.workspace_size = workspace_size;
}

void job_start(job *self, const test_case *test) {
    if (job_plan(self, test) != CUBEMM_OK) report_fatal(self->error.message);
    job_load(self, true);
}

cubemm_status job_call(job *self) {
    const call *const c = &self->call;
    if (self->test.planned) return backend.run(&self->plan, c->lhs.data, c->rhs.data, c->out.data, &c->options);
    if (c->alpha == 1 && c->beta == 0) return backend.matmul(c->lhs, c->rhs, c->out, &c->options);
    return backend.gemm(c->alpha, c->lhs, c->rhs, c->beta, c->out, &c->options);
}

static char *copy_of(const operand *memory) {
    char *const copy = allocate_zeros(memory->bytes, 1);
    return memory->image ? memcpy(copy, memory->image, memory->bytes) : copy;
}

char *job_snapshot(job *self) {
    const operand *const out = &self->data.out;
    expect(job_call(self) == CUBEMM_OK, "%s", self->error.message);
    operand_download(out);
    return copy_of(out);
}

static bool is_intact(const operand *memory, size_t start, const char *name) {
    const size_t damage = operand_find_damage(memory, start);
    return expect(damage == memory->bytes, "byte %lld from the start of %s was overwritten, but is no part of it",
                  (long long)damage - (long long)memory->origin, name);
}

static bool is_workspace_intact(const job *self) {
    const cubemm_options *const options = &self->call.options;
    if (!self->workspace.memory) return true;
    const size_t end = options->workspace
                           ? (size_t)((char *)options->workspace - self->workspace.memory) + options->workspace_size
                           : 0;
    operand_download(&self->workspace);
    return is_intact(&self->workspace, end, "the workspace");
}

bool job_check(job *self, cubemm_status status) {
    char description[256];
    bool good = expect(status == CUBEMM_OK && !self->error.message[0], "%s: %s", cubemm_status_name(status),
                       self->error.message);
    const bool saves = self->test.epilogue.role == CUBEMM_AUX_SAVE;
    operand_download(&self->data.out);
    if (saves) operand_download(&self->data.aux);
    self->expected.kernel = self->plan.kernel;
    good = good && reference_check(&self->expected, &self->test, &self->data) && is_intact(&self->data.out, 0, "out") &&
           (!saves || is_intact(&self->data.aux, 0, "aux"));
    good = is_workspace_intact(self) && good;
    cubemm_plan_describe(&self->plan, description, sizeof description);
    return expect(good, "the plan was %s, in bands of %d", description, self->plan.schedule.band);
}

static void move_to_start(job *self) {
    operands *const data = &self->data;
    operand *const all[] = {&data->lhs,           &data->rhs,           &data->bias,
                            &data->out,           &data->aux,           &self->workspace,
                            &data->routes.counts, &data->routes.gather, &data->routes.scatter};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) operand_move_to_start(all[i]);
    coded_move_to_start(&data->coded_lhs);
    coded_move_to_start(&data->coded_rhs);
    bind_tensors(self);
    self->call.options.workspace = self->workspace.memory;
}

static bool holds(const operand *memory, const char *bits) {
    return !memory->image || memcmp(memory->image, bits, memory->bytes) == 0;
}

/* The first call's results were right, so the same bits need no second check. Another alignment may give others. */
static void run_at_both_ends(job *self) {
    cubemm_status status = job_call(self);
    char *const out = copy_of(&self->data.out), *const aux = copy_of(&self->data.aux);
    if (job_check(self, status)) {
        move_to_start(self);
        fill_written(self);
        status = job_call(self);
        if (status != CUBEMM_OK || self->error.message[0] || !holds(&self->data.out, out) ||
            !holds(&self->data.aux, aux) || !is_workspace_intact(self))
            job_check(self, status);
    }
    free(out);
    free(aux);
}

void job_run(job *self, bool at_both_ends) {
    job_load(self, true);
    if (at_both_ends && backend.is_host)
        run_at_both_ends(self);
    else
        job_check(self, job_call(self));
    job_release(self);
}

void job_poison_rhs(job *self) {
    const operand *const parts[] = {&self->data.rhs, &self->data.coded_rhs.data, &self->data.coded_rhs.scales,
                                    &self->data.coded_rhs.zero_points};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        poison(parts[i]);
        operand_upload(parts[i]);
    }
}

void job_release(job *self) {
    operand_release(&self->data.lhs);
    operand_release(&self->data.rhs);
    coded_release(&self->data.coded_lhs);
    coded_release(&self->data.coded_rhs);
    operand_release(&self->data.out);
    operand_release(&self->data.bias);
    operand_release(&self->data.aux);
    operand_release(&self->workspace);
    routes_release(&self->data.routes);
}

/* Runs a case with decoding, and checks every element against sums in f64. */
#include "decoding.h"
#include "activation.h"
#include "element.h"
#include "report.h"
#include "routes.h"
#include "suite.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { CANARY_BYTES = 256, GROUP = 32, LARGEST_ADDENDS = 32 };

typedef struct decoding_job {
    decoding_case test;
    coded_input lhs, rhs;
    operand out, bias, aux, workspace;
    routes routes;
    cubemm_tensor arguments[3];
    cubemm_options options;
    cubemm_schedule schedule;
    cubemm_plan plan;
    cubemm_error error;
} decoding_job;

static const int64_t no_batch[CUBEMMI_MAX_BATCH_RANK];

static cubemm_tensor argument_of(const decoding_job *self, const operand *matrix) {
    return self->test.transposed ? cubemm_transposed(operand_argument(matrix)) : operand_argument(matrix);
}

static void bind_arguments(decoding_job *self) {
    const bool transposed = self->test.transposed;
    self->arguments[0] = transposed ? self->rhs.tensor : self->lhs.tensor;
    self->arguments[1] = cubemm_transposed(transposed ? self->lhs.tensor : self->rhs.tensor);
    self->arguments[2] = argument_of(self, &self->out);
    self->options.bias = argument_of(self, &self->bias);
    self->options.aux = argument_of(self, &self->aux);
    self->options.groups = routes_argument(&self->routes);
}

/* Of everything that a grouped product has one of. */
static const int64_t *batch_of_rows(const decoding_case *test) {
    return test->groups.present ? no_batch : test->batch;
}

static void lay_out_operands(decoding_job *self) {
    const decoding_case *const test = &self->test;
    const int64_t *const batch = batch_of_rows(test), m = test->m, n = test->n;
    const size_t margin = backend.is_host ? 0 : CANARY_BYTES;
    coding rhs = test->rhs;
    rhs.data = place_by_group(&test->groups, rhs.data);
    coded_lay_out(&self->lhs, &test->lhs, batch, count_sources(&test->groups, m), test->k);
    coded_lay_out(&self->rhs, &rhs, test->batch, n, test->k);
    self->out = operand_lay_out(test->out_type, batch, m, n, test->out, margin);
    if (test->bias_type) self->bias = operand_lay_out(test->bias_type, test->batch, m, n, test->bias, 0);
    if (test->epilogue.role)
        self->aux = operand_lay_out(test->epilogue.aux_type, batch, m, n, test->epilogue.aux, margin);
    self->routes = routes_lay_out(&test->groups, test->batch, m);
}

static cubemm_status plan_job(decoding_job *self, const decoding_case *given, const cubemm_kernel *kernel) {
    decoding_case *const test = &self->test;
    memset(self, 0, sizeof *self);
    *test = *given;
    if (!test->scaled) test->alpha = 1;
    if (!test->out_type) test->out_type = CUBEMM_F32;
    lay_out_operands(self);
    self->options = (cubemm_options){.threads = test->threads,
                                     .workspace_size = test->no_workspace ? 0 : SIZE_MAX,
                                     .kernel = kernel,
                                     .precision = test->precision,
                                     .batch_invariant = test->batch_invariant,
                                     .error = &self->error};
    set_epilogue(&self->options, &test->epilogue);
    self->schedule.workspace_splits = test->workspace_splits;
    if (test->workspace_splits) self->options.schedule = &self->schedule;
    bind_arguments(self);
    return backend.plan(&self->plan, test->alpha, self->arguments[0], self->arguments[1], test->beta,
                        self->arguments[2], &self->options);
}

static char *element_of(const decoding_job *self, const operand *matrix, route way, int64_t col) {
    return operand_element(matrix, self->test.batch, way.batch, way.row, col);
}

/* What an element of out, the bias or aux starts as. */
static double addend(const operand *matrix, const char *at) {
    return (double)(mix(matrix->bytes, (uint64_t)(at - matrix->image)) % 17) - 8;
}

static void load_matrix(decoding_job *self, operand *matrix, bool has_values, bool at_end) {
    operand_allocate(matrix, at_end);
    memset(matrix->image, POISON, matrix->bytes);
    for (int64_t i = 0; has_values && i < count_routes(&self->routes); i++) {
        const route way = route_at(&self->routes, i);
        for (int64_t col = 0; col < self->test.n; col++) {
            char *const at = element_of(self, matrix, way, col);
            store_element(matrix->tensor.type, at, addend(matrix, at));
        }
    }
    operand_upload(matrix);
}

static void load_job(decoding_job *self, bool at_end) {
    const decoding_case *const test = &self->test;
    coded_load(&self->lhs, batch_of_rows(test), test->data, 1, at_end);
    coded_load(&self->rhs, test->batch, test->data, 2, at_end);
    load_matrix(self, &self->out, test->beta != 0, at_end);
    if (test->bias_type) load_matrix(self, &self->bias, true, at_end);
    if (test->epilogue.role) load_matrix(self, &self->aux, reads_aux(&test->epilogue), at_end);
    routes_allocate(&self->routes, at_end);
    routes_fill(&self->routes);
    self->workspace.bytes = test->no_workspace ? 0 : self->plan.workspace_size;
    if (self->workspace.bytes) load_matrix(self, &self->workspace, false, at_end);
    self->options.workspace = self->workspace.memory;
    self->options.workspace_size = self->workspace.bytes;
    bind_arguments(self);
}

static bool call_job(decoding_job *self) {
    const cubemm_tensor *const tensors = self->arguments;
    cubemm_options options = self->options;
    options.lhs_scales = tensors[0].scales.data;
    options.rhs_scales = tensors[1].scales.data;
    const cubemm_status status =
        self->test.planned
            ? backend.run(&self->plan, tensors[0].data, tensors[1].data, tensors[2].data, &options)
            : backend.gemm(self->test.alpha, tensors[0], tensors[1], self->test.beta, tensors[2], &self->options);
    operand_download(&self->out);
    operand_download(&self->aux);
    return expect(status == CUBEMM_OK, "%s: %s", cubemm_status_name(status), self->error.message);
}

static void release_job(decoding_job *self) {
    coded_release(&self->lhs);
    coded_release(&self->rhs);
    operand_release(&self->out);
    operand_release(&self->bias);
    operand_release(&self->aux);
    operand_release(&self->workspace);
    routes_release(&self->routes);
}

static double roundoff_of(cubemm_type type) {
    return type == CUBEMM_BF16 ? 0x1p-8 : type == CUBEMM_F16 ? 0x1p-11 : 0x1p-24;
}

static bool is_fp8(cubemm_type type) {
    return type == CUBEMM_E4M3 || type == CUBEMM_E5M2;
}

static double summing_bound(const decoding_case *test) {
    return (double)(test->k + 8) * 0x1p-23;
}

/* The error of a sum, relative to the sum of its terms' magnitudes. Each addition may truncate, as tensor cores do. A
 * GPU may also round a weight once to the other input's 16-bit type, and keep only 13 bits within 128 fp8 products. */
static double relative_bound(const decoding_case *test) {
    const cubemm_type lhs = test->lhs.type, rhs = test->rhs.type;
    double bound = summing_bound(test);
    if (backend.is_host || test->data != CODED_RANDOM) return bound;
    if (is_quantized_type(lhs) != is_quantized_type(rhs)) bound += roundoff_of(is_quantized_type(lhs) ? rhs : lhs);
    if (is_fp8(lhs) && is_fp8(rhs)) bound += (32 + 4) * 0x1p-13;
    return bound + (test->precision ? 2 * 0x1p-10 : 0);
}

static double peak_of(const double *magnitudes, int64_t count) {
    double peak = 0;
    for (int64_t i = 0; i < count; i++) peak = peak > magnitudes[i] ? peak : magnitudes[i];
    return peak;
}

/* Quantised activations are off by half a step, unless they are integers that reach 127. Their kernels may also add a
 * bias to the weights' codes and take it off again, which leaves a few roundings of the line's largest. */
static double narrowing_bound(const decoding_case *test, const double *activations, const double *weights) {
    const double largest = peak_of(weights, test->k);
    double bound = 0;
    for (int64_t k = 0; k < test->k; k += GROUP) {
        const double peak = peak_of(activations + k, GROUP);
        for (int i = 0; i < GROUP; i++)
            bound += peak * ((test->data == CODED_RANDOM ? weights[k + i] / 253 : 0) + largest * 0x1p-20);
    }
    return bound;
}

/* alpha times the product. The error allows for adding the rest. */
static estimate product_at(const decoding_job *self, route way, int64_t column) {
    const decoding_case *const test = &self->test;
    const int64_t row = ((test->groups.present ? 0 : way.batch * test->m) + way.source) * test->k;
    const int64_t col = (way.batch * test->n + column) * test->k;
    const bool narrows = self->plan.kernel && self->plan.kernel->blueprint.precision == CUBEMM_PRECISION_INT8;
    const double scale = test->alpha == 0 ? 1 : fabs(test->alpha);
    double sum = 0, magnitude = 0;
    for (int64_t k = 0; k < test->k; k++) {
        sum += self->lhs.values[row + k] * self->rhs.values[col + k];
        magnitude += self->lhs.magnitudes[row + k] * self->rhs.magnitudes[col + k];
    }
    /* Exact products are multiples of 1/4, or of 1/16 if both inputs are quantised, and alpha is a power of two. */
    const double unit = is_quantized_type(test->lhs.type) && is_quantized_type(test->rhs.type) ? 0x1p-4 : 0x1p-2;
    if (test->data != CODED_RANDOM && !narrows && magnitude + LARGEST_ADDENDS / scale < unit * 0x1p23)
        return (estimate){test->alpha * sum, 0};
    double bound = relative_bound(test) * magnitude;
    if (narrows) bound += narrowing_bound(test, self->lhs.magnitudes + row, self->rhs.magnitudes + col);
    const bool adds = test->beta != 0 || test->bias_type;
    return (estimate){test->alpha * sum, scale * bound + (adds ? summing_bound(test) * LARGEST_ADDENDS : 0)};
}

static bool check_element(const decoding_job *self, route way, int64_t col) {
    const decoding_case *const test = &self->test;
    const epilogue *const form = &test->epilogue;
    const char *const at = element_of(self, &self->out, way, col);
    const double found = load_element(test->out_type, at), old = addend(&self->out, at);
    if (!way.taken) return expect(test->beta != 0 ? found == old : isnan(found), "a row that no group has was written");
    estimate z = product_at(self, way, col);
    z.value += test->beta * old;
    if (test->bias_type) z.value += load_element(test->bias_type, element_of(self, &self->bias, way, col));
    const double aux = form->role ? load_element(form->aux_type, element_of(self, &self->aux, way, col)) : 0;
    if (form->role == CUBEMM_AUX_SAVE && !agrees(form->aux_type, aux, z))
        return expect(false, "an element of aux is %.9g, not within %.3g of %.9g", aux, z.error, z.value);
    const estimate wanted = activate(form, test->out_type, z, aux);
    return expect(agrees(test->out_type, found, wanted), "an element is %.9g, not within %.3g of %.9g", found,
                  wanted.error, wanted.value);
}

static bool check_job(decoding_job *self) {
    const decoding_case *const test = &self->test;
    const bool saves = test->epilogue.role == CUBEMM_AUX_SAVE;
    for (int64_t i = 0; i < count_routes(&self->routes); i++) {
        const route way = route_at(&self->routes, i);
        for (int64_t col = 0; col < test->n; col++) {
            if (!check_element(self, way, col))
                return expect(false, "it is in batch %lld, row %lld, column %lld", (long long)way.batch,
                              (long long)way.row, (long long)col);
            memset(element_of(self, &self->out, way, col), POISON, cubemm_type_size(test->out_type));
            if (saves && way.taken)
                memset(element_of(self, &self->aux, way, col), POISON, cubemm_type_size(test->epilogue.aux_type));
        }
    }
    return expect(operand_find_damage(&self->out, 0) == self->out.bytes &&
                      (!saves || operand_find_damage(&self->aux, 0) == self->aux.bytes),
                  "a byte that is no part of out or aux was overwritten");
}

typedef struct subject {
    const char *name;
    const cubemm_kernel *kernel;
    bool *unavailable;
    int *turn;
} subject;

static const char *scale_name(const coding *form) {
    return form->scale_type ? cubemm_type_name(form->scale_type) : "none";
}

/* A GPU's register kernel takes every case, and is many times slower to simulate than the others. */
static bool is_passed_over(const subject *own) {
    const bool takes_turns = own->kernel ? own->kernel->blueprint.flavor == CUBEMM_FLAVOR_REGISTER : suite.brief;
    return takes_turns && suite.level == LEVEL_SMALL && !backend.is_host && !suite.case_filter && ++*own->turn % 7;
}

static void run_decoding_case(const decoding_case *test, const void *context) {
    static decoding_job work;
    const subject *const own = context;
    char name[96], description[256];
    (void)snprintf(name, sizeof name, "decoding/%s/%s/%s/m%lld", test->name, cubemm_type_name(test->lhs.type),
                   cubemm_type_name(test->rhs.type), (long long)test->m);
    if (suite.case_filter && !strstr(name, suite.case_filter)) return;
    if (test->workspace_splits && (backend.is_host || !own->kernel)) return;
    if (is_passed_over(own)) return;
    const cubemm_status status = plan_job(&work, test, own->kernel);
    if (own->kernel && !only_decodes(own->kernel) && (status != CUBEMM_OK || !work.plan.kernel)) return;
    report_begin("%s %s: %lld of %lldx%lldx%lld%s, layouts %c%c, scales %s by %lldx%lld and %s by %lldx%lld", own->name,
                 name, (long long)batch_count(test->batch), (long long)test->m, (long long)test->n, (long long)test->k,
                 test->transposed ? " transposed" : "", test->lhs.data.column_major ? 't' : 'n',
                 test->rhs.data.column_major ? 'n' : 't', scale_name(&test->lhs), (long long)test->lhs.block_lines,
                 (long long)test->lhs.block_length, scale_name(&test->rhs), (long long)test->rhs.block_lines,
                 (long long)test->rhs.block_length);
    if (status == CUBEMM_OK && own->kernel && !work.plan.kernel) {
        report_refusal("there is nothing to multiply");
    } else if (status == CUBEMM_OK) {
        cubemm_plan_describe(&work.plan, description, sizeof description);
        expect(!own->kernel || work.plan.kernel == own->kernel, "another kernel was planned");
        /* Guard pages can touch only one end of an operand at a time, and reading too far is the likelier fault. */
        for (int end = 0; end < (backend.is_host && test->m * test->n * test->k < 1 << 16 ? 2 : 1); end++) {
            load_job(&work, end == 0);
            expect(call_job(&work) && check_job(&work), "the plan was %s", description);
            release_job(&work);
        }
    } else if (expect(own->kernel && (status == CUBEMM_INVALID_CONFIG || status == CUBEMM_UNAVAILABLE) &&
                          work.error.message[0],
                      "%s: %s", cubemm_status_name(status), work.error.message)) {
        *own->unavailable |= status == CUBEMM_UNAVAILABLE;
        report_refusal(work.error.message);
    }
    report_end();
}

void run_decoding_subject(const char *name, const cubemm_kernel *kernel) {
    const tally before = totals;
    bool unavailable = false;
    int turn = 0;
    const subject own = {name, kernel, &unavailable, &turn};
    visit_decoding_cases(suite.level, run_decoding_case, &own);
    const int passed = totals.passed - before.passed, failed = totals.failed - before.failed;
    if (passed + failed) {
        printf("%-56s %4d good %4d bad %4d refused\n", name, passed, failed, totals.refused - before.refused);
    } else if ((!kernel || only_decodes(kernel)) && !suite.case_filter && suite.level != LEVEL_HUGE) {
        report_begin("%s", name);
        if (expect(unavailable, "the device supports this kernel, but it refused every case"))
            report_skip("the device or the build lacks something");
        report_end();
    }
}

/* The first `bytes` of a dense out, for the caller to free. */
static char *result_of(const decoding_case *test, size_t bytes) {
    static decoding_job work;
    char *const bits = allocate_zeros(bytes, 1);
    if (!expect(plan_job(&work, test, NULL) == CUBEMM_OK, "%s", work.error.message)) return bits;
    load_job(&work, true);
    if (call_job(&work)) memcpy(bits, work.out.image + work.out.origin, bytes);
    release_job(&work);
    return bits;
}

static void expect_same_rows(const decoding_case *first, const decoding_case *second, const char *what) {
    const size_t bytes = (size_t)(first->m * first->n) * sizeof(float);
    char *const wanted = result_of(first, bytes), *const found = result_of(second, bytes);
    expect(memcmp(wanted, found, bytes) == 0, "%s changed the bits of %lld rows by %s", what, (long long)first->m,
           cubemm_type_name(first->rhs.type));
    free(wanted);
    free(found);
}

void check_decoding_repeats(void) {
    static const int64_t rows[] = {1, 6, 70};
    for (int i = 0; i < (backend.is_host ? 6 : 1); i++) {
        decoding_case test = {.m = rows[i % 3],
                              .n = backend.is_host ? 2000 / (1 + i % 3 * 2) : 24,
                              .k = backend.is_host ? 1280 : 256,
                              .lhs = {.type = CUBEMM_F32},
                              .rhs = {.type = i % 2 ? CUBEMM_Q8_0 : CUBEMM_Q4_K},
                              .data = CODED_RANDOM,
                              .out = {.pitch = PITCH_DENSE},
                              .precision = i < 3 ? CUBEMM_PRECISION_FULL : CUBEMM_PRECISION_INT8,
                              .threads = 1};
        decoding_case other = test;
        other.threads = 5;
        expect_same_rows(&test, &other, "the thread count");
        test.batch_invariant = other.batch_invariant = true;
        other.m += 33;
        expect_same_rows(&test, &other, "M");
    }
}

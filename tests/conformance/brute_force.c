/* The result of any small call, from the definitions of its descriptors alone. */
#include "activation.h"
#include "coded.h"
#include "element.h"
#include "hostile.h"
#include "report.h"
#include <math.h>

/* Indices, counted from the last axis back. */
typedef struct position {
    int64_t back[CUBEMM_MAX_RANK];
} position;

typedef struct audit {
    const call *call;
    const char *arena, *before, *after;
    bool written[ARENA_BYTES];
    bool overlaps;
} audit;

static double bytes_per_element(cubemm_type type) {
    return (double)cubemm_storage_size(type, 1) / values_in_block(type);
}

static int64_t block_along(const cubemm_tensor *tensor, int back) {
    const int64_t block = back == 0 ? tensor->scales.block_cols : back == 1 ? tensor->scales.block_rows : 1;
    return block ? block : INT64_MAX;
}

static bool spans_arena_only(const cubemm_tensor *tensor, bool of_scales, const char *arena) {
    const void *const data = of_scales ? tensor->scales.data : tensor->data;
    const cubemm_type type = of_scales ? tensor->scales.type : tensor->type;
    if (!data || !type) return true;
    double first = (double)((uintptr_t)data - (uintptr_t)arena), end = first + (double)cubemm_storage_size(type, 1);
    for (int axis = 0; axis < tensor->rank; axis++) {
        const int64_t last = (tensor->shape[axis] - 1) / (of_scales ? block_along(tensor, tensor->rank - 1 - axis) : 1);
        const int64_t stride = of_scales ? tensor->scales.strides[axis] : tensor->strides[axis];
        const double reach = (double)last * (double)stride * bytes_per_element(type);
        *(reach < 0 ? &first : &end) += reach;
    }
    return first >= 0 && end <= ARENA_BYTES;
}

bool lies_in_arena(const cubemm_tensor *tensor, const char *arena) {
    for (int axis = 0; tensor->type && axis < tensor->rank; axis++)
        if (tensor->shape[axis] == 0) return true;
    return !tensor->type || (spans_arena_only(tensor, false, arena) && spans_arena_only(tensor, true, arena));
}

static int64_t offset_of(const cubemm_tensor *tensor, bool of_scales, position at) {
    int64_t offset = 0;
    for (int axis = 0, back = tensor->rank - 1; back >= 0; axis++, back--)
        if (tensor->shape[axis] != 1)
            offset += of_scales ? at.back[back] / block_along(tensor, back) * tensor->scales.strides[axis]
                                : at.back[back] * tensor->strides[axis];
    return offset;
}

/* Where in the arena an element, or its block, starts. */
static int64_t byte_of(const audit *self, const void *data, cubemm_type type, int64_t offset) {
    const int values = values_in_block(type);
    return (const char *)data - self->arena +
           (offset - (offset & (values - 1))) / values * (int64_t)cubemm_storage_size(type, 1);
}

static int64_t place_of(const audit *self, const cubemm_tensor *tensor, position at) {
    return byte_of(self, tensor->data, tensor->type, offset_of(tensor, false, at));
}

static const char *read_at(audit *self, int64_t byte, cubemm_type type) {
    for (size_t i = 0; i < cubemm_storage_size(type, 1); i++) self->overlaps |= self->written[(size_t)byte + i];
    return self->before + byte;
}

static void write_at(audit *self, const cubemm_tensor *tensor, position at) {
    const int64_t byte = place_of(self, tensor, at);
    (void)read_at(self, byte, tensor->type);
    memset(self->written + byte, true, cubemm_type_size(tensor->type));
}

static double factor_at(audit *self, const cubemm_tensor *tensor, position at, double *magnitude) {
    const cubemm_scales *const scales = &tensor->scales;
    const int64_t offset = offset_of(tensor, false, at);
    const char *const block = read_at(self, place_of(self, tensor, at), tensor->type);
    double scale = 1, size = 1;
    if (scales->type)
        scale = decode_by_definition(
            scales->type,
            read_at(self, byte_of(self, scales->data, scales->type, offset_of(tensor, true, at)), scales->type), 0,
            &size);
    const double value =
        decode_by_definition(tensor->type, block, offset & (values_in_block(tensor->type) - 1), magnitude);
    const int zero_point = scales->type ? middle_code(tensor->type) : 0;
    *magnitude = (*magnitude + zero_point) * size;
    return scale * (value - zero_point);
}

/* The bias and aux may be out itself. */
static const char *companion_at(audit *self, const cubemm_tensor *tensor, position at) {
    const cubemm_tensor *const out = &self->call->out;
    const int64_t byte = place_of(self, tensor, at);
    return byte == place_of(self, out, at) && tensor->type == out->type ? self->before + byte
                                                                        : read_at(self, byte, tensor->type);
}

static int64_t depth_of(const call *c) {
    const bool vanishes = c->alpha == 0 || (c->out.type != CUBEMM_F64 && (float)c->alpha == 0);
    return vanishes ? 0 : c->lhs.shape[c->lhs.rank - 1];
}

static bool is_right_integer(audit *self, position at) {
    const call *const c = self->call;
    const cubemm_type type = c->out.type;
    const int64_t byte = place_of(self, &c->out, at);
    position left = at, right = at;
    uint64_t sum = 0;
    element wanted = {0};
    for (int64_t k = 0; k < depth_of(c); k++) {
        left.back[0] = right.back[1] = k;
        sum += load_integer(c->lhs.type, read_at(self, place_of(self, &c->lhs, left), c->lhs.type)) *
               load_integer(c->rhs.type, read_at(self, place_of(self, &c->rhs, right), c->rhs.type));
    }
    sum = sum * wrap_to_64_bits(c->alpha) + load_integer(type, self->before + byte) * wrap_to_64_bits(c->beta);
    if (c->options.bias.type) sum += load_integer(type, companion_at(self, &c->options.bias, at));
    store_integer(type, &wanted, sum);
    return memcmp(&wanted, self->after + byte, cubemm_type_size(type)) == 0;
}

/* The bound is loose where the library may narrow: the cases hold it to tight ones, and this looks for wrong terms. */
static bool is_right_float(audit *self, position at) {
    const call *const c = self->call;
    const cubemm_options *const options = &c->options;
    const epilogue form = {.activation = options->activation, .role = options->aux_role};
    const bool narrows = options->precision || c->lhs.type != c->rhs.type || cubemm_type_size(c->lhs.type) < 2;
    const int64_t byte = place_of(self, &c->out, at);
    position left = at, right = at;
    double sum = 0, magnitude = 0, aux = 0;
    for (int64_t k = 0; k < depth_of(c); k++) {
        double lhs_size = 0, rhs_size = 0;
        left.back[0] = right.back[1] = k;
        sum += factor_at(self, &c->lhs, left, &lhs_size) * factor_at(self, &c->rhs, right, &rhs_size);
        magnitude += lhs_size * rhs_size;
    }
    const double old = c->beta * load_element(c->out.type, self->before + byte);
    const double bias =
        options->bias.type ? load_element(options->bias.type, companion_at(self, &options->bias, at)) : 0;
    const estimate z = {c->alpha * sum + old + bias,
                        (fabs(c->alpha) * magnitude + fabs(old) + bias) * (narrows ? 0x1p-5 : 0x1p-14)};
    if (reads_aux(&form)) aux = load_element(options->aux.type, companion_at(self, &options->aux, at));
    if (form.role == CUBEMM_AUX_SAVE)
        aux = load_element(options->aux.type, self->after + place_of(self, &options->aux, at));
    const bool is_tame = fabs(c->alpha) <= 2 && fabs(c->beta) <= 2 && fabs(c->alpha) + fabs(c->beta) >= 0.5 &&
                         c->rhs.scales.type != CUBEMM_UE8M0 && c->rhs.type != CUBEMM_MXFP4;
    return !is_tame ||
           ((form.role != CUBEMM_AUX_SAVE || agrees(options->aux.type, aux, z)) &&
            agrees(c->out.type, load_element(c->out.type, self->after + byte), activate(&form, c->out.type, z, aux)));
}

/* Returns false after the last. */
static bool step_through(const cubemm_tensor *out, position *at) {
    for (int back = 0; back < out->rank; back++) {
        if (++at->back[back] < out->shape[out->rank - 1 - back]) return true;
        at->back[back] = 0;
    }
    return false;
}

bool check_by_brute_force(const call *c, const char *arena, const char *before, const char *after) {
    static audit self;
    position at = {{0}};
    bool is_empty = false, right = true;
    memset(&self, 0, sizeof self);
    self.call = c, self.arena = arena, self.before = before, self.after = after;
    for (int axis = 0; axis < c->out.rank; axis++) is_empty |= c->out.shape[axis] == 0;
    for (bool more = !is_empty; more; more = step_through(&c->out, &at)) {
        write_at(&self, &c->out, at);
        if (c->options.aux_role == CUBEMM_AUX_SAVE) write_at(&self, &c->options.aux, at);
    }
    for (bool more = !is_empty; more; more = step_through(&c->out, &at))
        right &= is_integer_type(c->out.type) ? is_right_integer(&self, at) : is_right_float(&self, at);
    for (int byte = 0; byte < ARENA_BYTES; byte++)
        if (after[byte] != before[byte] && !self.written[byte]) return expect(false, "byte %d was overwritten", byte);
    return expect(!self.overlaps, "an overlap was accepted") && expect(right, "the result is wrong");
}

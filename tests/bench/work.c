#include "elements.h"

enum {
    COLD_CACHES = 4, /* caches do not evict in strict order, so a rotation must be several times their size */
    MAX_COPIES = 1024,
    TINY_COPIES = 2,
    TINY_SAMPLES = 64
};

static bench_matrix size_matrix(const bench_shape *shape, cubemm_type type, int64_t rows, int64_t cols,
                                bool transposed) {
    bench_matrix matrix = {.type = type, .transposed = transposed, .copies = 1};
    matrix.lines = transposed ? cols : rows;
    matrix.line_length = transposed ? rows : cols;
    matrix.pitch = shape->traits & TRAIT_ODD_PITCH ? matrix.line_length | 1 : matrix.line_length;
    if (shape->traits & TRAIT_PADDED) matrix.pitch += 1 + (rows + 3 * cols) % 16;
    matrix.batch_stride = matrix.lines * matrix.pitch;
    const int64_t bytes = (int64_t)cubemm_storage_size(type, shape->batch * matrix.batch_stride);
    const int64_t unit = ARENA_ALIGNMENT * (has_blocks(type) ? (int64_t)cubemm_storage_size(type, 1) : 1);
    matrix.copy_bytes = divide_up(bytes, unit) * unit;
    return matrix;
}

bench_work size_work(const bench_shape *shape, size_t cache_bytes, bool tiny) {
    bench_work work = {.shape = *shape, .samples = tiny ? TINY_SAMPLES : MAX_SAMPLES};
    work.lhs = size_matrix(shape, shape->type, shape->m, shape->k, shape->lhs_transposed);
    work.rhs = size_matrix(shape, shape->rhs_type, shape->k, shape->n, shape->rhs_transposed);
    work.out = size_matrix(shape, output_type(shape), shape->m, shape->n, false);
    if (shape->traits & TRAIT_BIAS) work.bias = size_matrix(shape, work.out.type, 1, shape->n, false);

    const bool all_cold = shape->traits & TRAIT_COLD;
    const int64_t cold_bytes = work.rhs.copy_bytes + (all_cold ? work.lhs.copy_bytes + work.out.copy_bytes : 0);
    const int64_t copies =
        tiny ? TINY_COPIES : smaller(divide_up(COLD_CACHES * (int64_t)cache_bytes, cold_bytes), MAX_COPIES);
    if (all_cold) work.lhs.copies = work.out.copies = copies;
    if (all_cold || shape->traits & TRAIT_COLD_WEIGHTS) work.rhs.copies = copies;
    return work;
}

/* With room to be shifted. */
static size_t matrix_bytes(const bench_matrix *matrix) {
    return (size_t)(matrix->copies * matrix->copy_bytes) + ARENA_ALIGNMENT;
}

static size_t array_bytes(const bench_work *work, int64_t copies) {
    const int64_t bytes = has_arrays(work) ? copies * work->shape.batch * (int64_t)sizeof(void *) : 0;
    return (size_t)(divide_up(bytes, ARENA_ALIGNMENT) * ARENA_ALIGNMENT);
}

size_t work_bytes(const bench_work *work) {
    const bench_matrix *const matrices[] = {&work->lhs, &work->rhs, &work->out, &work->bias};
    size_t bytes = array_bytes(work, 1);
    for (int i = 0; i < COUNT_OF(matrices); i++)
        bytes += matrix_bytes(matrices[i]) + array_bytes(work, matrices[i]->copies);
    return bytes;
}

void place_work(bench_work *work, char *arena) {
    bench_matrix *const matrices[] = {&work->lhs, &work->rhs, &work->out, &work->bias};
    for (int i = 0; i < COUNT_OF(matrices); i++) {
        matrices[i]->data =
            arena + (work->shape.traits & TRAIT_SHIFTED ? cubemm_storage_size(matrices[i]->type, 1) : 0);
        arena += matrix_bytes(matrices[i]);
        matrices[i]->array = (void **)arena;
        arena += array_bytes(work, matrices[i]->copies);
    }
    work->counts = (int32_t *)arena;
}

int64_t first_row_of(const bench_shape *shape, int64_t batch) {
    return shape->traits & TRAIT_GROUPED ? group_start(shape, batch) : batch * shape->m;
}

char *array_entry(const bench_work *work, const bench_matrix *matrix, int64_t index) {
    const bench_shape *const shape = &work->shape;
    const bool by_rows = shape->traits & TRAIT_GROUPED && matrix != &work->rhs;
    const int64_t batch = index % shape->batch;
    const int64_t start = by_rows ? first_row_of(shape, batch) * matrix->pitch : batch * matrix->batch_stride;
    return matrix->data + index / shape->batch * matrix->copy_bytes + cubemm_storage_size(matrix->type, start);
}

static void *array_for(const bench_work *work, const bench_matrix *matrix, int64_t launch) {
    return matrix->array + launch % matrix->copies * work->shape.batch;
}

bench_pointers launch_arrays(const bench_work *work, int64_t launch) {
    return (bench_pointers){array_for(work, &work->lhs, launch), array_for(work, &work->rhs, launch),
                            array_for(work, &work->out, launch)};
}

static void *copy_for(const bench_matrix *matrix, int64_t launch) {
    return matrix->copies == 1 ? matrix->data : matrix->data + launch % matrix->copies * matrix->copy_bytes;
}

bench_pointers launch_pointers(const bench_work *work, int64_t launch) {
    if (work->shape.traits & TRAIT_POINTERS) return launch_arrays(work, launch);
    return (bench_pointers){copy_for(&work->lhs, launch), copy_for(&work->rhs, launch), copy_for(&work->out, launch)};
}

/* A batch of 0 has no axis. */
static cubemm_tensor tensor_of(const bench_matrix *matrix, int64_t batch, int64_t lines) {
    const int64_t shape[] = {batch, lines, matrix->line_length};
    const int64_t strides[] = {matrix->batch_stride, matrix->pitch, 1};
    const int first = batch == 0;
    const cubemm_tensor stored = cubemm_strided(matrix->data, matrix->type, 3 - first, shape + first, strides + first);
    return matrix->transposed ? cubemm_transposed(stored) : stored;
}

static cubemm_tensor operand_of(const bench_work *work, const bench_matrix *matrix) {
    enum { VECTOR_BYTES = 16 };
    const int64_t batch = work->shape.batch;
    if (work->shape.traits & TRAIT_GROUPED)
        return matrix == &work->rhs ? tensor_of(matrix, batch, matrix->lines)
                                    : tensor_of(matrix, 0, batch * matrix->lines);
    if (!(work->shape.traits & TRAIT_POINTERS)) return tensor_of(matrix, batch > 1 ? batch : 0, matrix->lines);
    const uintptr_t bits =
        (uintptr_t)matrix->data | cubemm_storage_size(matrix->type, matrix->batch_stride) | VECTOR_BYTES;
    cubemm_tensor pointers = cubemm_pointer_batch(tensor_of(matrix, 0, matrix->lines), batch, (int)(bits & -bits));
    pointers.data = matrix->array;
    return pointers;
}

bench_call call_of(const bench_work *work) {
    const bench_shape *const shape = &work->shape;
    bench_call call = {.lhs = operand_of(work, &work->lhs),
                       .rhs = operand_of(work, &work->rhs),
                       .out = operand_of(work, &work->out),
                       .beta = shape->traits & TRAIT_ACCUMULATE ? 1 : 0};
    call.options.precision = shape->precision;
    call.options.batch_invariant = shape->traits & TRAIT_INVARIANT;
    if (work->bias.type) call.options.bias = tensor_of(&work->bias, 0, 1);
    if (shape->traits & TRAIT_GELU) call.options.activation = CUBEMM_ACTIVATION_GELU_TANH;
    if (shape->traits & TRAIT_GROUPED) call.options.groups.counts = work->counts;
    return call;
}

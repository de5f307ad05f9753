#include "narrow_peers.h"
#include "peers.h"
#include <string.h>

enum { DNNL_CPU = 1, DNNL_IN_ORDER = 1, DNNL_IMPLEMENTATION = 8, CBLAS_ONE_OFFSET = 173, OPERANDS = 3 };

typedef struct dnnl_argument {
    int role;
    void *memory;
} dnnl_argument;

/* X(name after dnnl_, parameters). Each returns 0 for success, and every object is opaque. */
/* clang-format off */
#define DNNL_FUNCTIONS(X) \
    X(engine_create, (void **, int, size_t)) \
    X(stream_create, (void **, void *, unsigned)) \
    X(memory_desc_create_with_strides, (void **, int, const int64_t *, int, const int64_t *)) \
    X(memory_desc_destroy, (void *)) \
    X(memory_create, (void **, void *, void *, void *)) \
    X(memory_set_data_handle, (void *, void *)) \
    X(memory_destroy, (void *)) \
    X(matmul_primitive_desc_create, (void **, void *, void *, void *, void *, void *, void *)) \
    X(primitive_desc_query, (void *, int, int, void *)) \
    X(primitive_desc_destroy, (void *)) \
    X(primitive_create, (void **, void *)) \
    X(primitive_execute, (void *, void *, int, const dnnl_argument *)) \
    X(primitive_destroy, (void *))
/* clang-format on */
#define DECLARE(name, parameters) int(*name) parameters;

typedef void halves_gemm(int, int, int, int, int, int, float, const void *, int, const void *, int, float, void *, int);

static struct narrow_peer {
    DNNL_FUNCTIONS(DECLARE)
    void *engine, *stream, *primitive;
    dnnl_argument arguments[OPERANDS];
    halves_gemm *bf16, *f16;
    void (*bytes)(int, int, int, int, int, int, int, float, const void *, int, int8_t, const void *, int, int8_t, float,
                  void *, int, const int32_t *);
} peers[MAX_PEERS];

void load_narrow_peer(int peer, void *handle) {
    struct narrow_peer *const own = &peers[peer];
#define FIND(name, parameters) find_function(handle, "dnnl_" #name, &own->name);
    DNNL_FUNCTIONS(FIND)
    find_function(handle, "cblas_gemm_bf16bf16f32", &own->bf16);
    find_function(handle, "cblas_gemm_f16f16f32", &own->f16);
    find_function(handle, "cblas_gemm_s8u8s32", &own->bytes);
    if (own->matmul_primitive_desc_create && /* which came with version 3 */
        (own->engine_create(&own->engine, DNNL_CPU, 0) || own->stream_create(&own->stream, own->engine, DNNL_IN_ORDER)))
        die("oneDNN cannot start");
}

/* NULL if oneDNN lacks its type. */
static void *describe_matrix(const struct narrow_peer *own, const bench_matrix *matrix, int64_t rows, int64_t cols) {
    static const cubemm_type types[] = {CUBEMM_F16, CUBEMM_BF16, CUBEMM_F32, CUBEMM_I32, CUBEMM_I8, CUBEMM_U8};
    const int64_t shape[] = {rows, cols}, strides[] = {matrix->pitch, 1, matrix->pitch};
    void *description = NULL;
    for (int i = 0; i < COUNT_OF(types); i++)
        if (types[i] == matrix->type)
            (void)own->memory_desc_create_with_strides(&description, 2, shape, i + 1, strides + matrix->transposed);
    return description;
}

/* Its reference code, which it falls back on for types that the CPU lacks, would take minutes. */
static bool make_primitive(struct narrow_peer *own, const bench_work *work) {
    static const int roles[OPERANDS] = {1, 33, 17};
    const bench_shape *const shape = &work->shape;
    void *const matrices[OPERANDS] = {describe_matrix(own, &work->lhs, shape->m, shape->k),
                                      describe_matrix(own, &work->rhs, shape->k, shape->n),
                                      describe_matrix(own, &work->out, shape->m, shape->n)};
    void *description = NULL;
    const char *implementation = "";
    (void)own->primitive_destroy(own->primitive);
    own->primitive = NULL;
    bool made = !own->matmul_primitive_desc_create(&description, own->engine, matrices[0], matrices[1], NULL,
                                                   matrices[2], NULL) &&
                !own->primitive_desc_query(description, DNNL_IMPLEMENTATION, 0, (void *)&implementation) &&
                !strstr(implementation, "ref") && !own->primitive_create(&own->primitive, description);
    for (int i = 0; i < OPERANDS; i++) {
        (void)own->memory_destroy(own->arguments[i].memory);
        own->arguments[i] = (dnnl_argument){roles[i], NULL};
        made = made && !own->memory_create(&own->arguments[i].memory, matrices[i], own->engine, NULL);
        (void)own->memory_desc_destroy(matrices[i]);
    }
    (void)own->primitive_desc_destroy(description);
    return made;
}

static halves_gemm *gemm_for_halves(const struct narrow_peer *own, const bench_work *work) {
    if (work->out.type != CUBEMM_F32 || work->lhs.type != work->rhs.type) return NULL;
    return work->lhs.type == CUBEMM_BF16 ? own->bf16 : work->lhs.type == CUBEMM_F16 ? own->f16 : NULL;
}

bool prepare_narrow_peer(int peer, const bench_work *work) {
    struct narrow_peer *const own = &peers[peer];
    if (work->shape.batch > 1 || has_arrays(work) || work->shape.traits & TRAIT_ACCUMULATE) return false;
    if (own->engine) return make_primitive(own, work);
    return gemm_for_halves(own, work) || (own->bytes && work->lhs.type == CUBEMM_U8 && work->rhs.type == CUBEMM_I8);
}

void run_narrow_peer(int peer, const bench_work *work, bench_pointers data) {
    const struct narrow_peer *const own = &peers[peer];
    const int m = (int)work->shape.m, n = (int)work->shape.n, k = (int)work->shape.k;
    const int lhs = cblas_order(work->lhs.transposed), rhs = cblas_order(work->rhs.transposed);
    const int lhs_pitch = (int)work->lhs.pitch, rhs_pitch = (int)work->rhs.pitch, out_pitch = (int)work->out.pitch;
    void *const pointers[OPERANDS] = {data.lhs, data.rhs, data.out};
    const int32_t no_offset = 0;
    for (int i = 0; own->engine && i < OPERANDS; i++)
        (void)own->memory_set_data_handle(own->arguments[i].memory, pointers[i]);
    if (own->engine)
        (void)own->primitive_execute(own->primitive, own->stream, OPERANDS, own->arguments);
    else if (gemm_for_halves(own, work))
        gemm_for_halves(own, work)(CBLAS_ROW_MAJOR, lhs, rhs, m, n, k, 1, data.lhs, lhs_pitch, data.rhs, rhs_pitch, 0,
                                   data.out, out_pitch);
    else
        own->bytes(CBLAS_ROW_MAJOR, lhs, rhs, CBLAS_ONE_OFFSET, m, n, k, 1, data.lhs, lhs_pitch, 0, data.rhs, rhs_pitch,
                   0, 0, data.out, out_pitch, &no_offset);
}

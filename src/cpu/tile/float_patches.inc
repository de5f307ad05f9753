/* The register tiles of f32 and f64, in every shape that an edge may have. Each is a function of its own: given them
 * all in one, gcc spills the registers of their loops. */

/* X(rows, vectors, whether it is at the edge). An edge's odd row is done twice. */
/* clang-format off */
#if CUBEMMI_FLOAT_VECTORS == 2
#define CUBEMMI_WIDER_PATCHES(X) X(1, 2, 0) X(2, 2, 0) X(3, 2, 0) X(4, 2, 0) X(5, 2, 0) X(6, 2, 0)
#else
#define CUBEMMI_WIDER_PATCHES(X) X(1, 4, 0) X(2, 4, 0) X(3, 4, 0) X(4, 4, 0) X(5, 4, 0) X(6, 4, 0) \
    X(8, 2, 1) X(2, 3, 1) X(4, 3, 1) X(6, 3, 1) X(2, 4, 1) X(4, 4, 1) X(6, 4, 1)
#endif
#define CUBEMMI_PATCHES(X) X(2, 1, 1) X(4, 1, 1) X(6, 1, 1) X(8, 1, 1) X(2, 2, 1) X(4, 2, 1) X(6, 2, 1) CUBEMMI_WIDER_PATCHES(X)
/* clang-format on */

#define CUBEMMI_DEFINE_PATCH(rows, vectors, at_edge)                                          \
    CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(patch_##rows##_##vectors##_##at_edge)( \
        cubemm_type word, const cubemmi_tile_job *job, const cubemmi_tile_patch *patch) {     \
        if (CUBEMMI_BUILDS_F32 && word == CUBEMM_F32)                                         \
            CUBEMMI_CALL(register_patch, CUBEMM_F32, job, patch, rows, vectors, at_edge);     \
        else if (CUBEMMI_BUILDS_F64)                                                          \
            CUBEMMI_CALL(register_patch, CUBEMM_F64, job, patch, rows, vectors, at_edge);     \
    }
CUBEMMI_PATCHES(CUBEMMI_DEFINE_PATCH)

#define CUBEMMI_LIST_PATCH(rows, vectors, at_edge) \
    case (at_edge) * (vectors)*8 + (rows): CUBEMMI_CALL(patch_##rows##_##vectors##_##at_edge, word, job, patch); break;

/* `edge_vectors` is 0 for whole tiles. */
CUBEMMI_BODY void CUBEMMI_ISA(float_patch)(cubemm_type word, const cubemmi_tile_job *job,
                                           const cubemmi_tile_patch *patch, int rows, int edge_vectors) {
    switch (edge_vectors * 8 + rows) {
        CUBEMMI_PATCHES(CUBEMMI_LIST_PATCH)
    default: break;
    }
}

/* `whole` has the columns of the whole tiles, and `edge` is rhs after them. */
CUBEMMI_BODY void CUBEMMI_ISA(float_patches)(cubemm_type word, const cubemmi_tile_job *job, cubemmi_tile_patch *whole,
                                             const char *edge) {
    const int lanes = CUBEMMI_ISA(lanes)(word), left = job->cols - whole->cols;
    const int vectors = (int)((unsigned)(left + lanes - 1) / (unsigned)lanes);
    cubemmi_tile_patch strip = {0, 0, 0, whole->cols, left, edge};
    while (whole->cols && cubemmi_next_patch(whole, job->rows, CUBEMMI_MAX_TILE_ROWS))
        CUBEMMI_ISA(float_patch)(word, job, whole, whole->height, 0);
    while (left &&
           (2 * vectors <= CUBEMMI_FLOAT_VECTORS ? cubemmi_next_patch(&strip, job->rows, CUBEMMI_SLENDER_TILE_ROWS)
                                                 : cubemmi_next_patch(&strip, job->rows, CUBEMMI_MAX_TILE_ROWS)))
        CUBEMMI_ISA(float_patch)(word, job, &strip, (strip.height + 1) & ~1, vectors);
}

#undef CUBEMMI_LIST_PATCH
#undef CUBEMMI_DEFINE_PATCH
#undef CUBEMMI_PATCHES
#undef CUBEMMI_WIDER_PATCHES

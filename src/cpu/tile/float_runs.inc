/* The register tiles of f32 and f64, in every shape that an edge may have. Each is a function of its own: given them
 * all in one, gcc spills the registers of their loops. */

/* X(rows, vectors, whether it is at the edge). An edge's odd row is done twice. */
/* clang-format off */
#if CUBEMMI_FLOAT_VECTORS == 2
#define CUBEMMI_WIDER_RUNS(X) X(1, 2, 0) X(2, 2, 0) X(3, 2, 0) X(4, 2, 0) X(5, 2, 0) X(6, 2, 0)
#else
#define CUBEMMI_WIDER_RUNS(X) X(1, 4, 0) X(2, 4, 0) X(3, 4, 0) X(4, 4, 0) X(5, 4, 0) X(6, 4, 0) \
    X(8, 2, 1) X(2, 3, 1) X(4, 3, 1) X(6, 3, 1) X(2, 4, 1) X(4, 4, 1) X(6, 4, 1)
#endif
#define CUBEMMI_RUNS(X) X(2, 1, 1) X(4, 1, 1) X(6, 1, 1) X(8, 1, 1) X(2, 2, 1) X(4, 2, 1) X(6, 2, 1) CUBEMMI_WIDER_RUNS(X)
/* clang-format on */

#define CUBEMMI_DEFINE_RUN(rows, vectors, at_edge)                                          \
    CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(run_##rows##_##vectors##_##at_edge)( \
        cubemm_type word, const cubemmi_tile_args *args, const cubemmi_tile_run *run) {     \
        if (CUBEMMI_BUILDS_F32 && word == CUBEMM_F32)                                       \
            CUBEMMI_CALL(register_run, CUBEMM_F32, args, run, rows, vectors, at_edge);      \
        else if (CUBEMMI_BUILDS_F64)                                                        \
            CUBEMMI_CALL(register_run, CUBEMM_F64, args, run, rows, vectors, at_edge);      \
    }
CUBEMMI_RUNS(CUBEMMI_DEFINE_RUN)

#define CUBEMMI_LIST_RUN(rows, vectors, at_edge) \
    case (at_edge) * (vectors)*8 + (rows): CUBEMMI_CALL(run_##rows##_##vectors##_##at_edge, word, args, run); break;

/* `edge_vectors` is 0 for whole tiles. */
CUBEMMI_BODY void CUBEMMI_ISA(float_run)(cubemm_type word, const cubemmi_tile_args *args, const cubemmi_tile_run *run,
                                         int rows, int edge_vectors) {
    switch (edge_vectors * 8 + rows) {
        CUBEMMI_RUNS(CUBEMMI_LIST_RUN)
    default: break;
    }
}

/* `whole` has the columns of the whole tiles, and `edge` is rhs after them. */
CUBEMMI_BODY void CUBEMMI_ISA(float_runs)(cubemm_type word, const cubemmi_tile_args *args, cubemmi_tile_run *whole,
                                          const char *edge) {
    const int lanes = CUBEMMI_ISA(lanes)(word), left = args->cols - whole->cols;
    const int vectors = (int)((unsigned)(left + lanes - 1) / (unsigned)lanes);
    cubemmi_tile_run strip = {0, 0, 0, whole->cols, left, edge};
    while (whole->cols && cubemmi_next_run(whole, args->rows, CUBEMMI_MAX_TILE_ROWS))
        CUBEMMI_ISA(float_run)(word, args, whole, whole->height, 0);
    while (left &&
           (2 * vectors <= CUBEMMI_FLOAT_VECTORS ? cubemmi_next_run(&strip, args->rows, CUBEMMI_NARROW_TILE_ROWS)
                                                 : cubemmi_next_run(&strip, args->rows, CUBEMMI_MAX_TILE_ROWS)))
        CUBEMMI_ISA(float_run)(word, args, &strip, (strip.height + 1) & ~1, vectors);
}

#undef CUBEMMI_LIST_RUN
#undef CUBEMMI_DEFINE_RUN
#undef CUBEMMI_RUNS
#undef CUBEMMI_WIDER_RUNS

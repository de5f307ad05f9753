/* A row of a kernel table is X(inputs, flavor, algorithm, m, n, k, down, across, stages, form):
 *
 *     m, n, k         the block
 *     down, across    its partitions: units, planes or warpgroups, as the flavor has them
 *     form            single: one team. pingpong, quad: two and four. swapped: one, on the transposed product.
 */

#define CUBEMMI_INPUTS_f32 CUBEMM_F32, CUBEMM_F32, CUBEMM_PRECISION_FULL
#define CUBEMMI_INPUTS_tf32 CUBEMM_F32, CUBEMM_F32, CUBEMM_PRECISION_TF32
#define CUBEMMI_INPUTS_f64 CUBEMM_F64, CUBEMM_F64, CUBEMM_PRECISION_FULL
#define CUBEMMI_INPUTS_f16 CUBEMM_F16, CUBEMM_F16, CUBEMM_PRECISION_FULL
#define CUBEMMI_INPUTS_bf16 CUBEMM_BF16, CUBEMM_BF16, CUBEMM_PRECISION_FULL
#define CUBEMMI_INPUTS_i8 CUBEMM_I8, CUBEMM_I8, CUBEMM_PRECISION_FULL
#define CUBEMMI_INPUTS_u8 CUBEMM_U8, CUBEMM_U8, CUBEMM_PRECISION_FULL
#define CUBEMMI_INPUTS_i8u8 CUBEMM_I8, CUBEMM_U8, CUBEMM_PRECISION_FULL
#define CUBEMMI_INPUTS_u8i8 CUBEMM_U8, CUBEMM_I8, CUBEMM_PRECISION_FULL

#define CUBEMMI_FLAVOR_reg CUBEMM_FLAVOR_REGISTER
#define CUBEMMI_FLAVOR_vec CUBEMM_FLAVOR_PLANE_VEC
#define CUBEMMI_FLAVOR_mma CUBEMM_FLAVOR_MMA
#define CUBEMMI_FLAVOR_wgmma CUBEMM_FLAVOR_WGMMA

#define CUBEMMI_ALGORITHM_direct CUBEMM_ALGORITHM_DIRECT
#define CUBEMMI_ALGORITHM_multistage CUBEMM_ALGORITHM_MULTISTAGE
#define CUBEMMI_ALGORITHM_specialized CUBEMM_ALGORITHM_SPECIALIZED

#define CUBEMMI_FORM_single 1, false
#define CUBEMMI_FORM_pingpong 2, false
#define CUBEMMI_FORM_quad 4, false
#define CUBEMMI_FORM_swapped 1, true

/* The flavor's natural tile, for a partition that is `cols` wide. */
CUBEMMI_PURE cubemm_size cubemmi_row_tile(cubemm_type type, cubemm_flavor flavor, int cols, int plane_size) {
    const int size = cubemmi_size_of(type);
    const cubemm_size unit = {4, size == 8 || cols < 4 ? 2 : 4, 1},
                      dot = {1, 1, plane_size * CUBEMMI_VECTOR_BYTES / size};
    const cubemm_size plane = {16, 8, CUBEMMI_MMA_DEPTH_BYTES / size}, warpgroup = {64, cols, plane.k};
    return flavor == CUBEMM_FLAVOR_REGISTER    ? unit
           : flavor == CUBEMM_FLAVOR_PLANE_VEC ? dot
           : flavor == CUBEMM_FLAVOR_MMA       ? plane
                                               : warpgroup;
}

CUBEMMI_PURE cubemm_blueprint cubemmi_row_blueprint(cubemm_type lhs, cubemm_type rhs, cubemm_precision precision,
                                                    cubemm_flavor flavor, cubemm_algorithm algorithm, int m, int n,
                                                    int k, int down, int across, int stages, int teams, bool swapped,
                                                    int plane_size) {
    const cubemm_size tile = cubemmi_row_tile(lhs, flavor, n / across, plane_size);
    const cubemm_blueprint blueprint = {lhs,
                                        rhs,
                                        precision,
                                        flavor,
                                        algorithm,
                                        {tile, {m / down / tile.m, n / across / tile.n, k / tile.k}, {down, across, 1}},
                                        plane_size,
                                        stages,
                                        teams,
                                        swapped,
                                        CUBEMM_ISA_PORTABLE};
    return blueprint;
}

#define CUBEMMI_ROW_BLUEPRINT(inputs, flavor, algorithm, m, n, k, down, across, stages, form)                       \
    cubemmi_row_blueprint(CUBEMMI_INPUTS_##inputs, CUBEMMI_FLAVOR_##flavor, CUBEMMI_ALGORITHM_##algorithm, m, n, k, \
                          down, across, stages, CUBEMMI_FORM_##form, CUBEMMI_PLANE_SIZE)

/* Such as bf16_wgmma_specialized_128x256x64_s4_single; the symbol has cubemmi_ before it. */
#define CUBEMMI_ROW_NAME(inputs, flavor, algorithm, m, n, k, down, across, stages, form) \
#inputs "_" #flavor "_" #algorithm "_" #m "x" #n "x" #k "_s" #stages "_" #form
#define CUBEMMI_ROW_SYMBOL(suffix, inputs, flavor, algorithm, m, n, k, down, across, stages, form) \
    cubemmi_##inputs##_##flavor##_##algorithm##_##m##x##n##x##k##_s##stages##_##form##suffix

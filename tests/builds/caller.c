/* A caller that must compile without a warning, as C or C++, with no CUDA headers. Its output is uninitialised, which
 * gcc reports if it takes a `const void *` parameter for something that is read, and no earlier call might have written
 * it. */
#include "cubemm_cuda.h"
#include "cubemm.h"

#if CUBEMM_VERSION < 100
#error "the preprocessor cannot compare the version"
#endif

float square_corner(const float *matrix, bool on_gpu) {
    float square[4];
    const cubemm_tensor out = cubemm_transposed(cubemm_row_major(square, CUBEMM_F32, 2, 2));
    const cubemm_tensor input = cubemm_row_major(matrix, CUBEMM_F32, 2, 2);
    const cubemm_options options = CUBEMM_ZERO;
    return (on_gpu ? cubemm_cuda_matmul : cubemm_matmul)(input, input, out, &options) == CUBEMM_OK ? square[0] : 0;
}

cubemm_status fill_a_view(const cubemm_tensor *input, const int64_t *shape) {
    float out[4];
    const cubemm_tensor view = cubemm_strided(out, CUBEMM_F32, 2, shape, NULL);
    return cubemm_matmul(*input, *input, view, NULL);
}

cubemm_status fill_scales(const cubemm_tensor *values, const cubemm_tensor *codes) {
    float scale;
    const cubemm_tensor scaled = cubemm_scaled(*codes, &scale, CUBEMM_F32, 0, 0);
    return cubemm_quantize(*values, scaled, NULL);
}

cubemm_status fill_zero_points(const cubemm_tensor *values, const cubemm_tensor *scaled) {
    uint8_t zero;
    const cubemm_tensor shifted = cubemm_with_zero_points(*scaled, &zero, CUBEMM_U8, 0);
    return cubemm_quantize(*values, shifted, NULL);
}

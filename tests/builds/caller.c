/* A caller that must compile without a warning, as C or C++, with no CUDA headers. Its output is uninitialised, which
 * gcc reports if it takes a `const void *` parameter for something that is read. */
#include "cubemm_cuda.h"
#include "cubemm.h"

#if CUBEMM_VERSION < 100
#error "the preprocessor cannot compare the version"
#endif

float square_corner(const float *matrix, bool on_gpu) {
    float square[4];
    const cubemm_options options = CUBEMM_ZERO;
    const cubemm_tensor input = cubemm_row_major(matrix, CUBEMM_F32, 2, 2);
    const cubemm_tensor out = cubemm_transposed(cubemm_row_major(square, CUBEMM_F32, 2, 2));
    return (on_gpu ? cubemm_cuda_matmul : cubemm_matmul)(input, input, out, &options) == CUBEMM_OK ? square[0] : 0;
}

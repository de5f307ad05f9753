/* A library that holds cubemm. Its one function can be renamed, so that a program can have two such libraries. */
#define CUBEMM_IMPLEMENTATION
#define CUBEMM_NO_AVX512 /* these two only to build sooner */
#define CUBEMM_ONLY_F32
#include <cubemm.h>

bool square(const float matrix[4], float result[4]) {
    const cubemm_tensor input = cubemm_row_major(matrix, CUBEMM_F32, 2, 2);
    return cubemm_matmul(input, input, cubemm_row_major(result, CUBEMM_F32, 2, 2), NULL) == CUBEMM_OK;
}

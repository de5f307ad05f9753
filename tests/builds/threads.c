/* A product on a call's own threads and on a pool, for platforms that cannot build the conformance suite. */
#include "cubemm.h"

enum { SIZE = 333 };

static float ones[SIZE * SIZE], product[SIZE * SIZE];

int main(void) {
    const cubemm_tensor input = cubemm_row_major(ones, CUBEMM_F32, SIZE, SIZE);
    const cubemm_tensor out = cubemm_row_major(product, CUBEMM_F32, SIZE, SIZE);
    cubemm_options options = {.threads = 3};
    for (int i = 0; i < SIZE * SIZE; i++) ones[i] = 1;
    if (cubemm_matmul(input, input, out, &options) || cubemm_pool_create(&options.pool, &options)) return 1;
    if (cubemm_gemm(1, input, cubemm_transposed(input), 1, out, &options)) return 1;
    cubemm_pool_destroy(options.pool);
    for (int i = 0; i < SIZE * SIZE; i++)
        if (product[i] != 2 * SIZE) return 1;
    return 0;
}

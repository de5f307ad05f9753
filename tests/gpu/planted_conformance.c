/* Lies between the conformance suite and the emulator, by the linker's --wrap. */
#include "cubemm_cuda.h"
#include "plant.h"
#include "tests/conformance/report.h"

typedef cubemm_status matmul_function(cubemm_tensor lhs, cubemm_tensor rhs, cubemm_tensor out,
                                      const cubemm_options *options);
matmul_function __real_cubemm_cuda_matmul, __wrap_cubemm_cuda_matmul;

cubemm_status __wrap_cubemm_cuda_matmul(cubemm_tensor lhs, cubemm_tensor rhs, cubemm_tensor out,
                                        const cubemm_options *options) {
    if (options && options->kernel && meet_trouble(options->kernel->name)) report_fatal("a planted fault");
    return __real_cubemm_cuda_matmul(lhs, rhs, out, options);
}

# The benchmarks are built with the tests, so that they keep compiling; their times are never tested.
# The parent supplies the implementations, as the targets cubemm_cpu and, if there is a CUDA compiler, cubemm_cuda.
add_library(bench_shared OBJECT catalogue.c check.c common.c field.c main.c report.c settings.c shape.c timing.c work.c)
target_link_libraries(bench_shared PUBLIC cubemm_cpu m)

add_executable(bench-cpu cpu/backend.c cpu/limit.c cpu/peers.c)
target_link_libraries(bench-cpu PRIVATE bench_shared ${CMAKE_DL_LIBS})

if(TARGET cubemm_cuda)
    find_package(CUDAToolkit REQUIRED)
    if(TARGET CUDA::cublasLt)
        add_executable(bench-cuda cuda/backend.c cuda/cublas.c cuda/cublaslt.c cuda/elements.cu)
        target_link_libraries(bench-cuda PRIVATE bench_shared cubemm_cuda CUDA::cublas CUDA::cublasLt)
        add_executable(bench-cuda-quantised common.c cuda/quantised.c)
        target_link_libraries(bench-cuda-quantised PRIVATE cubemm_cuda CUDA::cublasLt m)
    endif()
endif()

add_executable(bench-quantised common.c quantised/ggml.c quantised/main.c)
target_link_libraries(bench-quantised PRIVATE cubemm_cpu m ${CMAKE_DL_LIBS})

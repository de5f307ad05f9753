# The benchmarks are built with the tests, so that they keep compiling; their times are never tested.
# The parent supplies the implementations, as the targets cubemm_cpu and, if there is a CUDA compiler, cubemm_cuda.
add_library(bench_shared OBJECT catalogue.c check.c common.c draw.c field.c main.c report.c settings.c shape.c timing.c
                                watch.c work.c)
target_link_libraries(bench_shared PUBLIC cubemm_cpu m)

add_executable(bench-cpu cpu/backend.c cpu/limit.c cpu/narrow_peers.c cpu/peers.c cpu/xsmm.c)
target_link_libraries(bench-cpu PRIVATE bench_shared ${CMAKE_DL_LIBS})

if(TARGET cubemm_cuda)
    find_package(CUDAToolkit REQUIRED)
    if(TARGET CUDA::cublasLt)
        add_executable(bench-cuda cuda/backend.c cuda/card.cu cuda/clock.cu cuda/cublas.c cuda/cublaslt.c
                                  cuda/elements.cu)
        target_link_libraries(bench-cuda PRIVATE bench_shared cubemm_cuda CUDA::cublas CUDA::cublasLt)
        add_executable(bench-cuda-quantised common.c cuda/quantised.c)
        target_link_libraries(bench-cuda-quantised PRIVATE cubemm_cuda CUDA::cublasLt m)
    endif()
endif()

add_executable(bench-quantised common.c quantised/ggml.c quantised/main.c quantised/race.c quantised/weights.c)
target_link_libraries(bench-quantised PRIVATE cubemm_cpu m ${CMAKE_DL_LIBS})

add_executable(bench-blas blas/main.c)
target_link_libraries(bench-blas PRIVATE m ${CMAKE_DL_LIBS})

add_executable(bench-loop loop/main.c)
target_link_libraries(bench-loop PRIVATE cubemm_cpu)

add_library(bench_model OBJECT refit/model.c)
target_link_libraries(bench_model PUBLIC cubemm_cpu m)
add_executable(refit common.c draw.c shape.c work.c refit/csv.c refit/fit.c refit/main.c refit/table.c)
target_link_libraries(refit PRIVATE bench_model)

# tests/gpu-check and refit are tested on GPUs that misbehave on request.
add_executable(planted-bench ../gpu/planted_bench.c)
target_link_libraries(planted-bench PRIVATE bench_shared bench_model)
add_executable(planted-conformance ../conformance/main.c ../gpu/planted_conformance.c)
target_link_libraries(planted-conformance PRIVATE suite emulator)
target_link_options(planted-conformance PRIVATE LINKER:--wrap=cubemm_cuda_matmul)
cubemm_test(gpu-check ${PROJECT_SOURCE_DIR}/tests/gpu/self-test ${PROJECT_BINARY_DIR})
cubemm_test(refit ${PROJECT_SOURCE_DIR}/tests/gpu/check-refit ${PROJECT_BINARY_DIR})

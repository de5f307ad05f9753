# The CUDA library and its tests. They are built with or without a device, and skipped without one.
set(CUBEMM_CUDA_ARCH "" CACHE STRING "Such as 80 or 90a; empty means the first GPU's, or 90a if there is none")
set(CUBEMM_CUDA_LAUNCHER "" CACHE STRING "A list that goes before each CUDA test, such as compute-sanitizer")
option(CUBEMM_CUDA_PTX "Embed only PTX and link the shared runtime, as a simulator needs" OFF)
option(CUBEMM_CUDA_ALL "Build the whole catalogue of kernels, not just the default table" ON)

set(arch ${CUBEMM_CUDA_ARCH})
if(NOT arch)
    execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader -i 0 OUTPUT_VARIABLE capability
                    ERROR_QUIET)
    set(arch 90a)
    if(capability MATCHES "^([0-9]+)\\.([0-9])" AND NOT CMAKE_MATCH_0 STREQUAL 9.0)
        set(arch ${CMAKE_MATCH_1}${CMAKE_MATCH_2})
        if(CMAKE_MATCH_1 EQUAL 12) # for block-scaled instructions
            string(APPEND arch a)
        endif()
    endif()
endif()

set(code sm_${arch})
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
set(runtime CUDA::cudart_static)
if(CUBEMM_CUDA_PTX)
    set(code compute_${arch})
    set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
    set(runtime CUDA::cudart)
endif()

set(CMAKE_CUDA_ARCHITECTURES OFF) # older CMake does not know 90a
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)
set(cuda_flags -gencode=arch=compute_${arch},code=${code} -lineinfo -Xcompiler=-Wall -Xcompiler=-Wextra
               $<$<BOOL:${CUBEMM_WERROR}>:-Werror=all-warnings>)
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>")

# One shard for each core, and at least two so that sharding is tested.
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
set(shards 2)
if(cores GREATER 8)
    set(shards 8)
elseif(cores GREATER 2)
    set(shards ${cores})
endif()

add_library(cubemm_cuda STATIC)
target_link_libraries(cubemm_cuda PUBLIC cubemm_cpu ${runtime})
add_executable(conformance-cuda conformance/main.c conformance/cuda/adapter.c conformance/cuda/scenarios.c)
target_link_libraries(conformance-cuda PRIVATE suite cubemm_cuda)

add_executable(cuda-budgets cuda/budgets.c) # for check-budgets, which needs a simulator
target_link_libraries(cuda-budgets PRIVATE cubemm_cuda)

# A launcher is slow, and checks accesses that the full level's canaries would hide.
set(cuda_level full)
if(CUBEMM_CUDA_LAUNCHER)
    set(cuda_level small)
endif()

foreach(part RANGE 1 ${shards})
    math(EXPR shard "${part} - 1")
    add_library(cuda_shard_${shard} OBJECT cuda/implementation.cu)
    target_link_libraries(cuda_shard_${shard} PRIVATE cubemm)
    target_compile_definitions(cuda_shard_${shard} PRIVATE CUBEMM_CUDA_SHARDS=${shards} CUBEMM_CUDA_SHARD=${shard}
                               $<$<BOOL:${CUBEMM_CUDA_ALL}>:CUBEMM_ALL_KERNELS>)
    target_sources(cubemm_cuda PRIVATE $<TARGET_OBJECTS:cuda_shard_${shard}>)
    cubemm_test(conformance-cuda-${part} ${CUBEMM_CUDA_LAUNCHER} $<TARGET_FILE:conformance-cuda> --level ${cuda_level}
                --part ${part}/${shards})
endforeach()

add_test(NAME cuda-without-a-device COMMAND conformance-cuda)
set_tests_properties(cuda-without-a-device PROPERTIES ENVIRONMENT CUDA_VISIBLE_DEVICES=-1
                                                      PASS_REGULAR_EXPRESSION "\n0 passed, 0 failed, 1 skipped")

cubemm_test(cuda-bad-rows ${CMAKE_CURRENT_SOURCE_DIR}/cuda/check-bad-rows)

foreach(example cuda.cu cuda_from_c99.c own_kernel.cu)
    cmake_path(GET example STEM name)
    cubemm_test(example-${name} ${CMAKE_CURRENT_SOURCE_DIR}/check-example ${quickly} ${example} ${CUBEMM_CUDA_LAUNCHER})
    set(quickly -O0) # for all but the first
    if(CUBEMM_CUDA_PTX)
        set_property(TEST example-${name} APPEND PROPERTY ENVIRONMENT "NVCC_APPEND_FLAGS=-cudart shared")
    endif()
endforeach()

add_executable(gpt2-cuda ${PROJECT_SOURCE_DIR}/examples/gpt2.c ${PROJECT_SOURCE_DIR}/examples/gpt2/cuda.cu)
target_compile_definitions(gpt2-cuda PRIVATE GPT2_CUDA)
target_link_libraries(gpt2-cuda PRIVATE cubemm_cuda)
cubemm_test(example-gpt2-cuda ${CMAKE_CURRENT_SOURCE_DIR}/gpt2/check-cuda $<TARGET_FILE:gpt2-cuda> ${CUBEMM_CUDA_LAUNCHER})

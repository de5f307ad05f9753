option(CUBEMM_WERROR "Treat warnings as errors" OFF)
option(CUBEMM_SANITIZE "Build with ASan and UBSan, and run the small level of the conformance suite" OFF)
option(CUBEMM_CUDA "Build the CUDA tests if there is a compiler" ON)

set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(warnings -Wall -Wextra -Wshadow $<$<BOOL:${CUBEMM_WERROR}>:-Werror>)
add_compile_options(-O2 "$<$<COMPILE_LANGUAGE:C>:-pedantic;-Wconversion;-Wstrict-prototypes;${warnings}>")
set(level FULL)
if(CUBEMM_SANITIZE)
    set(level SMALL)
    set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
    add_compile_options("$<$<COMPILE_LANGUAGE:C>:-O1;-g1;${sanitizers}>")
    add_link_options(${sanitizers})
    # These only work out the right answers, which would take a third of the run.
    set_source_files_properties(conformance/reference.c conformance/decoded_sum.c conformance/coded.c
                                PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")
endif()

# A test that exits with 77 lacks a tool or a device. Criterion exits with 0 if its filter matches nothing, and
# after a leak unless ASan aborts.
function(cubemm_test name)
    add_test(NAME ${name} COMMAND ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900 FAIL_REGULAR_EXPRESSION "Tested: 0 "
                                            ENVIRONMENT ASAN_OPTIONS=abort_on_error=1)
endfunction()

add_library(cubemm_cpu STATIC implementation.c)
target_link_libraries(cubemm_cpu PUBLIC cubemm)

file(GLOB suite_sources CONFIGURE_DEPENDS conformance/*.c)
list(FILTER suite_sources EXCLUDE REGEX "/main\\.c$")
add_library(suite OBJECT ${suite_sources})
target_link_libraries(suite PUBLIC cubemm_cpu)
file(GLOB cpu_adapter_sources CONFIGURE_DEPENDS conformance/cpu/*.c)
add_library(cpu_adapter OBJECT ${cpu_adapter_sources})
target_link_libraries(cpu_adapter PUBLIC cubemm_cpu)

add_executable(conformance-cpu conformance/main.c)
target_link_libraries(conformance-cpu PRIVATE suite cpu_adapter)

find_package(PkgConfig REQUIRED)
pkg_check_modules(criterion REQUIRED IMPORTED_TARGET criterion)
file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.c)
add_executable(unit ${unit_sources})
target_link_libraries(unit PRIVATE suite cpu_adapter PkgConfig::criterion)
target_compile_definitions(unit PRIVATE CONFORMANCE_LEVEL=LEVEL_${level})
target_link_options(unit PRIVATE LINKER:--wrap=malloc,--wrap=free,--wrap=pthread_create,--wrap=pthread_join) # failures.c
# These copy the library.
set_source_files_properties(unit/hooks.c unit/cpu_planning.c unit/cpu_tours.c PROPERTIES COMPILE_OPTIONS -O0)
# Each of these holds a copy of the GPU's planner, which takes longer to optimise than to run.
file(GLOB planner_tests CONFIGURE_DEPENDS unit/gpu_*.c unit/hip_*.c)
set_source_files_properties(${planner_tests} unit/growth.c unit/released_tunings.c unit/strategies.c unit/tuning.c
                            PROPERTIES COMPILE_OPTIONS -O0)
cubemm_test(unit unit --filter "!(conformance)/*")
cubemm_test(conformance-cpu unit --filter "conformance/*")
set_tests_properties(conformance-cpu PROPERTIES PROCESSORS 2)

cubemm_test(headers-are-fresh ${PROJECT_SOURCE_DIR}/src/generate --check)
cubemm_test(headers-stand-alone ${CMAKE_CURRENT_SOURCE_DIR}/builds/check-includes)
if(NOT CUBEMM_SANITIZE)
    add_library(prebuilt STATIC conformance/main.c $<TARGET_OBJECTS:suite> $<TARGET_OBJECTS:cpu_adapter>
                                $<TARGET_OBJECTS:cubemm_cpu>)
    target_link_libraries(prebuilt PRIVATE cubemm)
    set(prebuilt $<TARGET_FILE:prebuilt>)
endif()
foreach(build gcc clang c++ fast-math tcc thread-sanitizer symbols families declarations)
    cubemm_test(build-${build} ${CMAKE_CURRENT_SOURCE_DIR}/builds/check ${build} ${prebuilt})
endforeach()
foreach(target no-avx2 intel arm wasm windows detection)
    cubemm_test(target-${target} ${CMAKE_CURRENT_SOURCE_DIR}/targets/check ${target} ${prebuilt})
endforeach()
foreach(way copied installed fetched macros)
    cubemm_test(vendoring-${way} ${CMAKE_CURRENT_SOURCE_DIR}/builds/vendoring/check ${way})
endforeach()
cubemm_test(docs ${CMAKE_CURRENT_SOURCE_DIR}/docs/check)
cubemm_test(example-quickstart ${CMAKE_CURRENT_SOURCE_DIR}/check-example quickstart.c)
cubemm_test(example-attention ${CMAKE_CURRENT_SOURCE_DIR}/check-example -O0 attention.c)
cubemm_test(example-quantised ${CMAKE_CURRENT_SOURCE_DIR}/check-example -O0 quantised_linear.c)
cubemm_test(example-blas ${CMAKE_CURRENT_SOURCE_DIR}/blas/check)
cubemm_test(example-ggml ${CMAKE_CURRENT_SOURCE_DIR}/ggml/check)
cubemm_test(example-gpt2 ${CMAKE_CURRENT_SOURCE_DIR}/gpt2/check)

include(emulator/emulator.cmake)
include(runtime/runtime.cmake)
# make would otherwise hold these back until the CPU's library, which takes the longest, had been compiled.
set_target_properties(suite cpu_adapter machine emulator emulator-hip PROPERTIES OPTIMIZE_DEPENDENCIES ON)
# What CI runs under sanitizers. As one target, make can build its parts at once.
add_custom_target(sanitized)
add_dependencies(sanitized unit conformance-emulator emulator-self-test emulator-property emulator-hip-property
                 runtime-hip)

if(CUBEMM_CUDA)
    include(CheckLanguage)
    check_language(CUDA)
endif()
if(CUBEMM_CUDA AND CMAKE_CUDA_COMPILER)
    include(cuda/cuda.cmake)
else()
    cubemm_test(conformance-cuda sh -c "echo 'CUDA is turned off, or there is no nvcc' && exit 77")
endif()

cubemm_test(hip-declarations ${CMAKE_CURRENT_SOURCE_DIR}/hip/check-builds declarations)

add_subdirectory(bench)

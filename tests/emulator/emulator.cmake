# The GPU's kernels on the emulator, which needs no GPU compiler.
include(CheckCCompilerFlag)
check_c_compiler_flag(-march=native has_march_native)

file(GLOB machine_sources CONFIGURE_DEPENDS emulator/machine/*.c)
add_library(emulator STATIC emulator/library.c ${machine_sources})
target_link_libraries(emulator PUBLIC cubemm_cpu)
target_include_directories(emulator BEFORE PRIVATE ${PROJECT_SOURCE_DIR}/src)
# Without the host's own instructions, each multiply-add would be a call into libm.
target_compile_options(emulator PRIVATE -ffp-contract=off $<$<BOOL:${has_march_native}>:-march=native>)
set_source_files_properties(emulator/machine/product.c PROPERTIES COMPILE_OPTIONS "-O3;-ffp-contract=fast")

add_library(emulator_adapter OBJECT conformance/emulator/adapter.c)
target_link_libraries(emulator_adapter PUBLIC emulator)
add_executable(conformance-emulator conformance/main.c)
target_link_libraries(conformance-emulator PRIVATE suite emulator_adapter)

add_executable(emulator-self-test emulator/self_test.c)
add_executable(emulator-property emulator/property.c emulator/draw.c)
foreach(program emulator-self-test emulator-property)
    target_include_directories(${program} BEFORE PRIVATE ${PROJECT_SOURCE_DIR}/src)
    target_link_libraries(${program} PRIVATE suite emulator_adapter)
endforeach()

function(cubemm_emulated_test name target seed)
    cubemm_test(conformance-emulator-${name} conformance-emulator --level small ${ARGN})
    set_property(TEST conformance-emulator-${name} APPEND PROPERTY ENVIRONMENT EMULATOR_TARGET=${target}
                                                                               EMULATOR_SEED=${seed})
endfunction()

cubemm_test(emulator-self-test emulator-self-test)
if(CUBEMM_SANITIZE)
    set_source_files_properties(emulator/library.c PROPERTIES COMPILE_OPTIONS -fno-inline) # builds several times faster
    cubemm_test(emulator-property emulator-property 300 1000000)
    cubemm_emulated_test(sm90a-1 90a 5 --case ragged-odd-n/)
    cubemm_emulated_test(sm90a-2 90a 6 --case both-splits/)
else()
    cubemm_test(emulator-property emulator-property)
    cubemm_emulated_test(sm90a-1 90a 1 --part 1/2)
    cubemm_emulated_test(sm90a-2 90a 2 --part 2/2)
    # Older devices differ in how stages are loaded, and in what is chosen.
    foreach(target 80 75)
        cubemm_emulated_test(sm${target}-edges ${target} ${target} --case ragged)
        cubemm_emulated_test(sm${target}-automatic ${target} ${target} --kernel automatic)
    endforeach()
endif()

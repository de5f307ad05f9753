# The GPU's kernels on the emulator, which needs no GPU compiler.
include(CheckCCompilerFlag)
check_c_compiler_flag(-march=native has_march_native)

file(GLOB machine_sources CONFIGURE_DEPENDS emulator/machine/*.c)
add_library(machine STATIC ${machine_sources})
target_link_libraries(machine PUBLIC cubemm_cpu)
# Without the host's own instructions, each multiply-add would be a call into libm.
set(emulator_flags -ffp-contract=off $<$<BOOL:${has_march_native}>:-march=native>)
target_compile_options(machine PRIVATE ${emulator_flags})
set_source_files_properties(emulator/machine/product.c emulator/machine/matrix_core.c
                            PROPERTIES COMPILE_OPTIONS "-O3;-ffp-contract=fast")

# One back end on that machine, and the programs that test it. Further arguments are definitions.
function(cubemm_emulator name)
    add_library(${name} OBJECT emulator/library.c conformance/emulator/adapter.c)
    target_link_libraries(${name} PUBLIC machine)
    target_include_directories(${name} BEFORE PUBLIC ${PROJECT_SOURCE_DIR}/src)
    target_compile_options(${name} PRIVATE ${emulator_flags})
    target_compile_definitions(${name} PUBLIC ${ARGN})
    add_executable(conformance-${name} conformance/main.c)
    add_executable(${name}-property emulator/property.c emulator/draw.c)
    add_executable(${name}-tuning emulator/tuning.c)
    target_link_libraries(${name}-tuning PRIVATE suite ${name})
    target_link_libraries(conformance-${name} PRIVATE suite ${name})
    target_link_libraries(${name}-property PRIVATE suite ${name})
endfunction()

cubemm_emulator(emulator)
cubemm_emulator(emulator-hip TEST_HIP)
add_executable(emulator-self-test emulator/self_test.c)
target_link_libraries(emulator-self-test PRIVATE suite emulator)
target_include_directories(emulator-self-test BEFORE PRIVATE ${PROJECT_SOURCE_DIR}/src) # as the twins do

function(cubemm_emulated_hip_test gfx name)
    cubemm_test(conformance-emulator-gfx${gfx}-${name} conformance-emulator-hip --level small ${ARGN})
    set_property(TEST conformance-emulator-gfx${gfx}-${name} APPEND PROPERTY ENVIRONMENT EMULATOR_GFX=${gfx})
endfunction()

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
    cubemm_emulated_test(sm90a-3 90a 7 --case own-row/)
    cubemm_test(emulator-hip-property emulator-hip-property 100 1000000)
else()
    cubemm_test(emulator-property emulator-property)
    cubemm_test(emulator-tuning emulator-tuning)
    cubemm_test(emulator-hip-tuning emulator-hip-tuning)
    set_property(TEST emulator-hip-tuning APPEND PROPERTY ENVIRONMENT EMULATOR_GFX=942)
    cubemm_emulated_test(sm90a-1 90a 1 --part 1/2)
    cubemm_emulated_test(sm90a-2 90a 2 --part 2/2)
    # Older devices differ in how stages are loaded, and in what is chosen.
    foreach(target 80 75)
        cubemm_emulated_test(sm${target}-edges ${target} ${target} --case ragged)
        cubemm_emulated_test(sm${target}-automatic ${target} ${target} --kernel automatic)
    endforeach()
    cubemm_emulated_test(sm120a 120a 3 --kernel mma_quantized_128x128)
    cubemm_test(emulator-hip-property emulator-hip-property)
    # These two run every row between them. The others differ in their instructions, or in what is chosen.
    cubemm_emulated_hip_test(942 all --brief)
    cubemm_emulated_hip_test(1100 all --brief)
    cubemm_emulated_hip_test(1200 wmma --kernel wmma --case ragged)
    cubemm_emulated_hip_test(908 bf16 --kernel bf16_mma)
    cubemm_emulated_hip_test(90a i8 --kernel i8_mma)
    cubemm_emulated_hip_test(90a scenarios --kernel scenarios)
    foreach(gfx 900 908 90a 1030)
        cubemm_emulated_hip_test(${gfx} automatic --kernel automatic --case ragged)
    endforeach()
endif()

# The real calls to a vendor's runtime, against a mock of it. That needs the vendor's headers, but not its compiler.
function(cubemm_mocked_runtime vendor header)
    find_path(${vendor}_headers ${header} HINTS ENV CUDA_HOME ENV ROCM_PATH PATHS /usr/local/cuda /opt/rocm
              PATH_SUFFIXES include)
    add_custom_target(runtime-${vendor})
    if(NOT ${vendor}_headers)
        cubemm_test(runtime-${vendor} sh -c "echo 'there is no ${header}' && exit 77")
        return()
    endif()
    set(program runtime-${vendor}-failures)
    add_executable(${program} runtime/failures.c runtime/library.c runtime/mock.c conformance/report.c)
    add_dependencies(runtime-${vendor} ${program})
    target_link_libraries(${program} PRIVATE machine)
    target_include_directories(${program} BEFORE PRIVATE emulator/vendor ${PROJECT_SOURCE_DIR}/src)
    target_include_directories(${program} SYSTEM PRIVATE ${${vendor}_headers})
    target_compile_definitions(${program} PRIVATE ${ARGN})
    # The runtimes take functions as object pointers. No kernel is run, and unused ones are best not compiled.
    target_compile_options(${program} PRIVATE -O1 -fno-inline -Wno-pedantic -Wno-unused-function)
    cubemm_test(runtime-${vendor} ${program})
endfunction()

cubemm_mocked_runtime(cuda cuda_runtime_api.h)
cubemm_mocked_runtime(hip hip/hip_runtime_api.h TEST_HIP __HIP_PLATFORM_AMD__)

# cubemm is header-only: copy the headers, or link cubemm::cubemm after find_package or FetchContent.
cmake_minimum_required(VERSION 3.21)
file(STRINGS cubemm.h version REGEX "^#define CUBEMM_VERSION_(MAJOR|MINOR|PATCH) ")
list(TRANSFORM version REPLACE "[^0-9]" "")
list(JOIN version . version)
project(cubemm VERSION ${version} LANGUAGES C)

find_package(Threads REQUIRED)
add_library(cubemm INTERFACE)
add_library(cubemm::cubemm ALIAS cubemm)
target_include_directories(cubemm INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_link_libraries(cubemm INTERFACE Threads::Threads $<$<BOOL:${UNIX}>:m>)

if(NOT PROJECT_IS_TOP_LEVEL)
    return()
endif()

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(cubemm-config-version.cmake COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
file(CONFIGURE OUTPUT cubemm-config.cmake @ONLY CONTENT [[
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/cubemm-targets.cmake")
]])
file(RELATIVE_PATH headers_from_pc ${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(CONFIGURE OUTPUT cubemm.pc @ONLY CONTENT [[
Name: cubemm
Description: Batched matrix multiplication in C99 headers
Version: @PROJECT_VERSION@
Cflags: -I${pcfiledir}/@headers_from_pc@
Libs: -lm -pthread
]])
set(package ${CMAKE_INSTALL_DATADIR}/cmake/cubemm)
install(FILES cubemm.h cubemm_cuda.h cubemm_hip.h TYPE INCLUDE)
install(TARGETS cubemm EXPORT cubemm-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT cubemm-targets NAMESPACE cubemm:: DESTINATION ${package})
install(FILES ${PROJECT_BINARY_DIR}/cubemm-config.cmake ${PROJECT_BINARY_DIR}/cubemm-config-version.cmake
        DESTINATION ${package})
install(FILES ${PROJECT_BINARY_DIR}/cubemm.pc DESTINATION ${CMAKE_INSTALL_DATADIR}/pkgconfig)

# -DCUBEMM_TESTS=ON or OFF decides. Otherwise the tests are there if Criterion is, so installing never needs it.
if(NOT DEFINED CUBEMM_TESTS)
    find_package(PkgConfig QUIET)
    if(PKG_CONFIG_FOUND)
        pkg_check_modules(criterion QUIET criterion)
    endif()
    set(CUBEMM_TESTS ${criterion_FOUND})
endif()
if(CUBEMM_TESTS)
    enable_testing()
    add_subdirectory(tests)
else()
    message(STATUS "Leaving out the tests; tests/run builds them")
endif()

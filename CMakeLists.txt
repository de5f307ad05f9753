# cubemm is header-only: copy the headers, or link the cubemm target. Everything else here builds the tests.
cmake_minimum_required(VERSION 3.21)
project(cubemm C)

find_package(Threads REQUIRED)
add_library(cubemm INTERFACE)
target_include_directories(cubemm INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(cubemm INTERFACE Threads::Threads $<$<BOOL:${UNIX}>:m>)

if(PROJECT_IS_TOP_LEVEL)
    enable_testing()
    add_subdirectory(tests)
endif()

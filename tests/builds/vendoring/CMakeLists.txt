# Somebody else's project, which finds cubemm installed unless it is given a repository.
cmake_minimum_required(VERSION 3.21)
project(app C)

if(REPOSITORY)
    include(FetchContent)
    FetchContent_Declare(cubemm GIT_REPOSITORY ${REPOSITORY} GIT_TAG main)
    FetchContent_MakeAvailable(cubemm)
else()
    find_package(cubemm 0.1 REQUIRED)
endif()

add_executable(app main.c embedder.c)
target_link_libraries(app PRIVATE cubemm::cubemm)

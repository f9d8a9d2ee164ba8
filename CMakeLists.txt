cmake_minimum_required(VERSION 3.25)
project(Sluice VERSION 0.1.0 LANGUAGES CXX)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "Sluice runs on Linux only: it relies on memfd, signalfd and prctl.")
endif()
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(SLUICE_WORKER_PYTHON "${PROJECT_SOURCE_DIR}/.deps/worker/bin/python" CACHE FILEPATH
    "A Python with the packages of requirements/worker.txt, unless $SLUICE_PYTHON names one")
option(SLUICE_TESTS "Build the tests" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Most of a file's compiling is the libraries' headers, so several files share one reading of them.
# The unique id gives each test file a Fixture of its own.
option(CMAKE_UNITY_BUILD "Compile several files as one" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 30 CACHE STRING "How many")
set(CMAKE_UNITY_BUILD_UNIQUE_ID Fixture)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra>")

include(cmake/Dependencies.cmake)
include(cmake/LibTorch.cmake)
include(cmake/Cuda.cmake)

# sluice_library(NAME SOURCES ... USES ...): a folder links only what it lists. Only gpu, transfer
# and the names that end in _tensors may bring LibTorch or CUDA.
function(sluice_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  add_library(sluice_${name} STATIC ${arg_SOURCES})
  target_include_directories(sluice_${name} PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>")
  target_link_libraries(sluice_${name} PUBLIC ${arg_USES})
endfunction()

foreach(folder runtime rollout trial gpu transfer model generation learner actors watch cli)
  add_subdirectory(${folder})
  list(APPEND product_patterns ${folder}/*.h ${folder}/*.cpp)
endforeach()
file(GLOB_RECURSE product_sources CONFIGURE_DEPENDS ${product_patterns})
add_custom_command(OUTPUT layers.checked DEPENDS ${product_sources} cmake/Layers.cmake
  COMMAND "${CMAKE_COMMAND}" -P "${PROJECT_SOURCE_DIR}/cmake/Layers.cmake"
  COMMAND "${CMAKE_COMMAND}" -E touch layers.checked COMMENT "Checking which folder uses which")
add_custom_target(layers DEPENDS layers.checked)
add_dependencies(sluice layers)
include(cmake/Install.cmake)
if(SLUICE_TESTS)
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
if(SLUICE_LINT)
  include(cmake/Lint.cmake)
endif()

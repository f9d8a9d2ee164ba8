# The target sluice_libtorch, from PyTorch's Python package. Its own CMake package is not used,
# because that demands a CUDA Toolkit.
set(SLUICE_TORCH_DIR "" CACHE PATH "The torch package's folder; by default the one that python3 finds")
if(NOT SLUICE_TORCH_DIR)
  find_program(Python_EXECUTABLE python3)  # A wheel's build names its own.
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
    OUTPUT_VARIABLE SLUICE_TORCH_DIR OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT EXISTS "${SLUICE_TORCH_DIR}/lib/libtorch_cpu.so")
  message(FATAL_ERROR "PyTorch 2.11 or newer was not found. Pass -DSLUICE_TORCH_DIR=.../site-packages/torch")
endif()

# PyTorch's include folder also has its own fmt, which would break the system's spdlog.
set(torch_include "${PROJECT_BINARY_DIR}/torch_include")
file(MAKE_DIRECTORY "${torch_include}")
foreach(part ATen c10 torch sleef.h)
  file(CREATE_LINK "${SLUICE_TORCH_DIR}/include/${part}" "${torch_include}/${part}" SYMBOLIC)
endforeach()

# A process has one OpenMP runtime, and if LibTorch brings its own, it is that one.
find_library(OpenMP_gomp_LIBRARY libgomp.so.1 PATHS "${SLUICE_TORCH_DIR}/lib" NO_DEFAULT_PATH)
find_package(OpenMP REQUIRED)

add_library(sluice_libtorch INTERFACE)
target_include_directories(sluice_libtorch SYSTEM INTERFACE
  "${torch_include}" "${torch_include}/torch/csrc/api/include")
target_link_libraries(sluice_libtorch INTERFACE
  "${SLUICE_TORCH_DIR}/lib/libtorch_cpu.so" "${SLUICE_TORCH_DIR}/lib/libc10.so")

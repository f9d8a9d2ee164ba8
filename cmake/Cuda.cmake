# Sets sluice_has_cuda. If so, the target sluice_cuda has the CUDA runtime and NCCL.
# LibTorch's CUDA half is not linked: a process loads it once it has a GPU.
set(SLUICE_CUDA AUTO CACHE STRING "ON, OFF, or AUTO: if the CUDA Toolkit and NCCL are found")
set(sluice_has_cuda FALSE)
if(NOT SLUICE_CUDA)
  return()
endif()

# The very libraries that LibTorch loads. Its wheel has them beside it.
find_package(CUDAToolkit QUIET)
file(GLOB wheel_libraries "${SLUICE_TORCH_DIR}/../nvidia/*/lib")
find_library(SLUICE_CUDART NAMES "libcudart.so.${CUDAToolkit_VERSION_MAJOR}" HINTS ${wheel_libraries})
find_library(SLUICE_NCCL NAMES libnccl.so.2 HINTS ${wheel_libraries})
find_path(SLUICE_NCCL_INCLUDE nccl.h HINTS "${SLUICE_TORCH_DIR}/../nvidia/nccl/include")
find_library(SLUICE_TORCH_CUDA torch_cuda PATHS "${SLUICE_TORCH_DIR}/lib" NO_DEFAULT_PATH)

foreach(part CUDAToolkit_NVCC_EXECUTABLE SLUICE_CUDART SLUICE_NCCL SLUICE_NCCL_INCLUDE SLUICE_TORCH_CUDA)
  if(${part})
    continue()
  elseif(SLUICE_CUDA STREQUAL "AUTO")
    message(STATUS "Building without CUDA: ${part} was not found")
    return()
  endif()
  message(FATAL_ERROR "SLUICE_CUDA is on, but ${part} was not found")
endforeach()

set(sluice_has_cuda TRUE)
set(CMAKE_CUDA_COMPILER "${CUDAToolkit_NVCC_EXECUTABLE}" CACHE FILEPATH "")
set(CMAKE_CUDA_ARCHITECTURES "80;90" CACHE STRING "Newer GPUs compile the last one's PTX")
set(CMAKE_CUDA_STANDARD 17)  # CMake 3.25 cannot ask nvcc for 20.
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
enable_language(CUDA)

add_library(sluice_cuda INTERFACE)
target_include_directories(sluice_cuda SYSTEM INTERFACE "${SLUICE_NCCL_INCLUDE}" ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(sluice_cuda INTERFACE "${SLUICE_NCCL}" "${SLUICE_CUDART}")

# Every build compiles this library, since the linter reads it and any machine may lack CUDA.
add_library(sluice_no_gpu OBJECT absent.cpp)
target_link_libraries(sluice_no_gpu PRIVATE sluice_runtime)

if(sluice_has_cuda)
  add_library(sluice_kernels OBJECT kernels.cu)
  target_include_directories(sluice_kernels PRIVATE "${PROJECT_SOURCE_DIR}")
  sluice_library(gpu
    SOURCES cuda.cpp cuda_graphs.cpp gpu.cpp nccl.cpp $<TARGET_OBJECTS:sluice_kernels>
    USES sluice_runtime sluice_cuda sluice_libtorch)
else()
  sluice_library(gpu SOURCES gpu.cpp $<TARGET_OBJECTS:sluice_no_gpu> USES sluice_runtime)
endif()

sluice_library(model
  SOURCES activation_memory.cpp architecture.cpp companion_files.cpp control_network.cpp layout.cpp
    model_folder.cpp options.cpp precision.cpp safetensors.cpp stored_model.cpp
  USES sluice_runtime)

sluice_library(cpu_tensors
  SOURCES cpu/attention.cpp cpu/large_product.cpp cpu/product.cpp cpu/rows.cpp
    cpu/short_product.cpp cpu/tiles.cpp
  USES sluice_model sluice_libtorch)
target_link_libraries(sluice_cpu_tensors PRIVATE OpenMP::OpenMP_CXX)
# In a larger unit, the compiler would inline less of the inner loops.
if(CMAKE_UNITY_BUILD_BATCH_SIZE GREATER 0)
  set_target_properties(sluice_cpu_tensors PROPERTIES UNITY_BUILD OFF)
endif()
# Without these, a loop with a choice in it is not vectorized, nor a product fused with its sum.
target_compile_options(sluice_cpu_tensors PRIVATE -fno-trapping-math -fno-math-errno -ffp-contract=fast)

sluice_library(model_tensors
  SOURCES attention.cpp chunked_attention.cpp differentiable.cpp flash_attention.cpp flat_zeros.cpp
    gpu_libraries.cpp plain_attention.cpp policy.cpp products.cpp row_twins.cpp
    starting_model.cpp steps.cpp transformer.cpp weights.cpp
  USES sluice_cpu_tensors sluice_gpu)

# A new family needs no entry here.
file(GLOB families CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" spec/families/*.cpp)
sluice_library(model
  SOURCES ${families}
          control/control_network.cpp
          io/companion_files.cpp io/model_folder.cpp io/safetensors.cpp io/stored_model.cpp
          spec/activation_memory.cpp spec/decode_split.cpp spec/layer_params.cpp spec/layout.cpp
          spec/model_spec.cpp
          spec/options.cpp spec/precision.cpp spec/span_links.cpp spec/tensor_parallel.cpp
          spec/readers/common.cpp spec/readers/model_config.cpp spec/readers/rope.cpp
  USES sluice_runtime)

sluice_library(cpu_tensors
  SOURCES ops/cpu/attention.cpp ops/cpu/delta_rule.cpp ops/cpu/large_matmul.cpp ops/cpu/matmul.cpp
          ops/cpu/rows.cpp ops/cpu/skinny_matmul.cpp ops/cpu/threads.cpp ops/cpu/tiles.cpp
  USES sluice_model sluice_libtorch)
target_link_libraries(sluice_cpu_tensors PRIVATE OpenMP::OpenMP_CXX)
# In a larger unit, the compiler would inline less of the inner loops.
if(CMAKE_UNITY_BUILD_BATCH_SIZE GREATER 0)
  set_target_properties(sluice_cpu_tensors PROPERTIES UNITY_BUILD OFF)
endif()
# Without these flags, a loop with a branch is not vectorized, and multiply-adds are not fused.
target_compile_options(sluice_cpu_tensors PRIVATE -fno-trapping-math -fno-math-errno -ffp-contract=fast)

sluice_library(model_tensors
  SOURCES io/starting_model.cpp io/weights.cpp
          layers/attention.cpp layers/decoder.cpp layers/delta_net.cpp layers/mlp.cpp
          layers/moe.cpp layers/rotary_embedding.cpp layers/sublayer.cpp
          layers/tensor_parallel_rank.cpp
          ops/attention.cpp ops/chunked_attention.cpp ops/differentiable.cpp
          ops/delta_rule.cpp ops/plain_delta_rule.cpp ops/grouped_linear.cpp
          ops/flash_attention.cpp ops/plain_attention.cpp ops/token_distribution.cpp ops/matmul.cpp
          ops/row_twins.cpp ops/functional.cpp ops/kv_cache.cpp ops/determinism.cpp
          ops/invariant_attention.cpp
          tensors/flat_zeros.cpp tensors/gpu_libraries.cpp tensors/params.cpp
          tensors/split_weights.cpp
  USES sluice_cpu_tensors sluice_gpu)

sluice_library(model
  SOURCES architecture.cpp layout.cpp model_folder.cpp options.cpp safetensors.cpp
  USES sluice_runtime)

sluice_library(model_tensors
  SOURCES attention.cpp decode_attention.cpp linear.cpp packed_spans.cpp padded_attention.cpp
          transformer.cpp weights.cpp
  USES sluice_model sluice_gpu sluice_libtorch)
target_link_libraries(sluice_model_tensors PRIVATE OpenMP::OpenMP_CXX)

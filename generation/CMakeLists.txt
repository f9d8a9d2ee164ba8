sluice_library(generation
  SOURCES serving_options.cpp
          control/env_runner.cpp
          remote/sglang_api.cpp remote/sglang_options.cpp remote/weight_disk_cache.cpp
          scheduler/block_pool.cpp scheduler/cached_sequence.cpp scheduler/model_limits.cpp
          scheduler/options.cpp scheduler/prefix_index.cpp
          scheduler/samples.cpp scheduler/scheduler.cpp scheduler/sequence_group.cpp
  USES sluice_fetcher sluice_rollout sluice_model)

sluice_library(generation_tensors
  SOURCES engine/block_tables.cpp engine/decode_graphs.cpp engine/generation_engine.cpp
          engine/model_runner.cpp engine/paged_attention.cpp engine/queued_step.cpp
          engine/recurrent_cache.cpp engine/sampler.cpp
          engine/served_weights.cpp engine/tensor_parallel_group.cpp
  USES sluice_generation sluice_model_tensors sluice_transfer)

sluice_library(generation
  SOURCES block_pool.cpp model_limits.cpp options.cpp player.cpp samples.cpp scheduler.cpp
          sequence_group.cpp sglang_api.cpp sglang_options.cpp weight_shelf.cpp
  USES sluice_fetcher sluice_rollout sluice_model)

sluice_library(generation_tensors
  SOURCES block_tables.cpp paged_attention.cpp runner.cpp sampler.cpp
  USES sluice_generation sluice_model_tensors sluice_transfer)

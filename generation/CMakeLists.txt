sluice_library(generation
  SOURCES block_pool.cpp options.cpp player.cpp scheduler.cpp sequence_group.cpp
  USES sluice_fetcher sluice_rollout sluice_model)

sluice_library(generation_tensors
  SOURCES paged_attention.cpp runner.cpp sampler.cpp
  USES sluice_generation sluice_model_tensors sluice_transfer)

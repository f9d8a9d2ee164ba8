# Actors use only jobs.h and transport.h, which need no library.
sluice_library(fetcher SOURCES fetcher.cpp USES sluice_network sluice_rollout)

# The engines link this library.
sluice_library(transfer
  SOURCES membership.cpp publisher.cpp subscriber.cpp
  USES sluice_fetcher sluice_gpu)

# For the engine. Actors use only jobs.h and transport.h, which need no library.
sluice_library(transfer
  SOURCES membership.cpp publisher.cpp route.cpp subscriber.cpp
  USES sluice_gpu sluice_network sluice_rollout)

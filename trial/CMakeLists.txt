sluice_library(trial
  SOURCES checkpoint.cpp checkpoint_store.cpp checksums.cpp evaluations.cpp history.cpp journal.cpp options.cpp
          records.cpp snapshot.cpp state.cpp
  USES sluice_rollout)

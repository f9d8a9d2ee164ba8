sluice_library(trial
  SOURCES checkpoint.cpp checkpoint_store.cpp checksums.cpp evaluations.cpp history.cpp
          journal.cpp log_options.cpp options.cpp records.cpp restarts.cpp rows.cpp snapshot.cpp
          state.cpp
  USES sluice_network sluice_rollout)

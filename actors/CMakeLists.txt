sluice_library(actors
  SOURCES agent.cpp askers.cpp broadcaster.cpp builtin_worker.cpp config.cpp config_rules.cpp
          control_rollout.cpp demands.cpp deployment.cpp evaluation.cpp
          door_protocol.cpp fleet.cpp follower.cpp gate.cpp generation.cpp learner.cpp lease.cpp
          ledger.cpp manager.cpp memory_needs.cpp memory_plan.cpp node_sizes.cpp pack_queue.cpp
          placement.cpp protocol.cpp
          rollout.cpp rollout_governor.cpp rollout_memory.cpp
          roster.cpp second_opinions.cpp server_list.cpp setbacks.cpp
          sglang_front.cpp sglang_server.cpp step_clock.cpp step_summary.cpp supervisor.cpp supervisor_hosts.cpp
          waiting.cpp weight_intake.cpp work_stealing.cpp
  USES sluice_cluster sluice_generation sluice_learner sluice_rollout sluice_trial)

sluice_library(actors
  SOURCES config/config.cpp config/config_rules.cpp config/demands.cpp config/memory_needs.cpp
          config/memory_plan.cpp config/node_sizes.cpp config/placement.cpp
          config/rollout_memory.cpp
          generation/askers.cpp generation/generation.cpp generation/sglang_front.cpp
          generation/sglang_server.cpp generation/weight_intake.cpp
          learner/broadcaster.cpp learner/follower.cpp learner/learner.cpp learner/pack_queue.cpp
          learner/step_summary.cpp
          manager/evaluation.cpp manager/gate.cpp manager/ledger.cpp manager/manager.cpp
          manager/second_opinions.cpp manager/server_list.cpp manager/setbacks.cpp
          manager/step_clock.cpp manager/waiting.cpp manager/work_stealing.cpp
          protocol/door_protocol.cpp protocol/lease.cpp protocol/protocol.cpp
          rollout/builtin_worker.cpp rollout/control_rollout.cpp rollout/rollout.cpp
          supervisor/agent.cpp supervisor/blocking_actor.cpp supervisor/deployment.cpp
          supervisor/fleet.cpp supervisor/rollout_governor.cpp supervisor/roster.cpp
          supervisor/supervisor.cpp supervisor/supervisor_hosts.cpp
  USES sluice_cluster sluice_generation sluice_learner sluice_rollout sluice_trial)

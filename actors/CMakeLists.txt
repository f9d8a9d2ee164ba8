sluice_library(actors
  SOURCES config/config.cpp config/config_rules.cpp config/demands.cpp config/placement.cpp
          config/foreign_keys.cpp config/rollout_memory.cpp
          generation/requesters.cpp generation/generation.cpp generation/remote_generation.cpp
          generation/sglang_server.cpp generation/weight_receiver.cpp
          learner/broadcaster.cpp learner/learner_rank.cpp learner/learner.cpp learner/pack_queue.cpp
          learner/step_summary.cpp learner/stored_groups.cpp
          manager/evaluation.cpp manager/gate.cpp manager/ledger.cpp manager/manager.cpp
          manager/cross_host_retry.cpp manager/server_list.cpp manager/failure_streaks.cpp
          manager/step_clock.cpp manager/waiting.cpp manager/work_stealing.cpp
          plan/cache_sizes.cpp plan/host_share.cpp plan/learner_memory.cpp plan/memory_budget.cpp
          plan/memory_plan.cpp plan/node_sizes.cpp plan/remedies.cpp plan/server_memory.cpp
          plan/workload.cpp
          protocol/endpoint_protocol.cpp protocol/lease.cpp protocol/protocol.cpp
          rollout/agent_calls.cpp rollout/builtin_worker.cpp rollout/control_rollout.cpp
          rollout/rollout.cpp rollout/rollout_agents.cpp rollout/rollout_examples.cpp
          supervisor/node_agent.cpp supervisor/blocking_actor.cpp supervisor/deployment.cpp
          supervisor/agent_registry.cpp supervisor/rollout_scaler.cpp supervisor/actor_registry.cpp
          supervisor/call_quotas.cpp supervisor/supervisor.cpp supervisor/supervisor_hosts.cpp
  USES sluice_cluster sluice_generation sluice_learner sluice_rollout sluice_trial)

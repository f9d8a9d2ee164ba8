sluice_library(learner
  SOURCES options.cpp
          loss/advantages.cpp loss/objective_options.cpp
          parallel/shard.cpp
          text/branches.cpp text/packing.cpp
          trainer/checkpointer.cpp
  USES sluice_rollout sluice_model sluice_trial)

sluice_library(learner_tensors
  SOURCES control/control_loss.cpp control/trainable_actor_critic.cpp
          loss/objective.cpp
          parallel/gradient_sync.cpp parallel/sharded_params.cpp
          text/forward_backward.cpp text/frozen_weights.cpp text/policy_gradient.cpp
          text/rank_weights.cpp text/trainable_language_model.cpp
          trainer/adamw.cpp trainer/trainer.cpp
  USES sluice_learner sluice_model_tensors sluice_transfer)

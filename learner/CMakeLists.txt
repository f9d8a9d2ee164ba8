sluice_library(learner
  SOURCES advantages.cpp checkpointer.cpp objective_options.cpp options.cpp packing.cpp shards.cpp
  USES sluice_rollout sluice_model sluice_trial)

sluice_library(learner_tensors
  SOURCES adamw.cpp control_loss.cpp control_subject.cpp exchange.cpp objective.cpp pass.cpp
          policy_gradient.cpp text_subject.cpp trainer.cpp
  USES sluice_learner sluice_model_tensors sluice_transfer)

sluice_library(learner
  SOURCES options.cpp
          loss/advantages.cpp loss/objective_options.cpp
          parallel/shards.cpp
          text/packing.cpp
          trainer/checkpointer.cpp
  USES sluice_rollout sluice_model sluice_trial)

sluice_library(learner_tensors
  SOURCES control/control_loss.cpp control/control_subject.cpp
          loss/objective.cpp
          parallel/exchange.cpp
          text/pass.cpp text/policy_gradient.cpp text/text_subject.cpp
          trainer/adamw.cpp trainer/trainer.cpp
  USES sluice_learner sluice_model_tensors sluice_transfer)

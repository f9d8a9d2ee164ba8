sluice_library(rollout
  SOURCES cartpole.cpp control_options.cpp eval_options.cpp gymnasium.cpp prompt_order.cpp
          reverse_task.cpp task_options.cpp trajectory.cpp
  USES sluice_runtime)

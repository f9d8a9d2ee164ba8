sluice_library(rollout
  SOURCES cartpole.cpp child_environments.cpp control_options.cpp environment_program.cpp
          eval_options.cpp prompt_order.cpp reverse_task.cpp task_options.cpp trajectory.cpp
  USES sluice_runtime)

sluice_library(rollout
  SOURCES environment_program.cpp eval_options.cpp prompt_order.cpp reverse_task.cpp
          task_options.cpp trajectory.cpp tree_builder.cpp
          control/cartpole.cpp control/child_environments.cpp control/control_options.cpp
  USES sluice_runtime)

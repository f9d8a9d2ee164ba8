sluice_library(rollout
  SOURCES data_sources.cpp environment_program.cpp eval_options.cpp prompt_order.cpp
          reverse_task.cpp reward_options.cpp task_options.cpp trajectory.cpp tree_builder.cpp
          control/cartpole.cpp control/child_environments.cpp control/control_options.cpp
  USES sluice_runtime)

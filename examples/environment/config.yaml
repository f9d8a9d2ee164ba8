# PPO learns the environment of chase.cpp. Build that first: see docs/control.md.
experiment: chase
task:
  program: build/chase
control:
  gamma: 0.9
train:
  steps: 100
  stop_at_reward: -3  # Standing still gets about -10.
  lr: 2.0e-3

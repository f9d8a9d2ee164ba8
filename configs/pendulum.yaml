# PPO swings up Gymnasium's pendulum, whose action is continuous.
experiment: pendulum
task:
  gymnasium: Pendulum-v1
control:
  environments: 8
  steps: 200
  gamma: 0.9
train:
  algorithm: ppo
  steps: 300
  stop_at_reward: -250
  groups_per_step: 2
  minibatches: 16
  passes: 10
  lr: 1.0e-3
eval:
  every: 10

# PPO balances the built-in CartPole. This needs no download and no Python, and takes seconds.
experiment: cartpole
task:
  builtin: cartpole
control:
  environments: 8
  steps: 128
train:
  algorithm: ppo
  steps: 300
  stop_at_reward: 475  # The mean return of the last 100 episodes.
  groups_per_step: 2
  max_staleness: 1
  minibatches: 4
  passes: 5
  lr: 2.0e-3

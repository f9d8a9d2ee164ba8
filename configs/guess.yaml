# A tiny model learns from nothing to find a number from 1 to 7 in three guesses. After each it is
# told + or -. A policy that ignores those replies wins at most 3 games of 7.
experiment: guess
model:
  path: guess/model
  init: random
  dtype: float32
task:
  data: guess/secrets.jsonl
  eval_data: guess/secrets.jsonl  # There are no other games.
  environment: guess/game.py:Guess
  max_turns: 3
sampling:
  group_size: 8
  max_new_tokens: 5  # Three guesses and two replies.
  max_turn_tokens: 1
  temperature: 3
train:
  steps: 150
  groups_per_step: 7
  max_staleness: 1
  lr: 2.0e-3
  warmup_steps: 10
  entropy_coef: 0.05
eval:
  every: 50

# Stage 2 of docs/recipe.md: the result of stage 1 learns from a reward.
experiment: recipe
trial: grpo
model:
  path: recipe/sft
task:
  data: ../addition/train.jsonl
  eval_data: ../addition/test.jsonl
  reward: final_number
sampling:
  group_size: 8
  max_new_tokens: 16
  top_p: 0.95
train:
  steps: 20
  groups_per_step: 16
  lr: 1.0e-5
  schedule: linear

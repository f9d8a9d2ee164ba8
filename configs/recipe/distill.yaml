# Stage 3 of docs/recipe.md: the untrained model learns from the result of stage 2.
experiment: recipe
trial: distill
model:
  path: HuggingFaceTB/SmolLM2-135M-Instruct
teacher:
  path: recipe/grpo
task:
  data: ../addition/train.jsonl
  eval_data: ../addition/test.jsonl
  reward: final_number  # It is only logged, and evaluates.
sampling:
  group_size: 1
  max_new_tokens: 16
train:
  algorithm: distill
  steps: 20
  groups_per_step: 8
  lr: 1.0e-4
  schedule: linear

# Stage 1 of docs/recipe.md: the model learns from given answers to reply with the sum alone.
experiment: recipe
trial: sft
model:
  path: HuggingFaceTB/SmolLM2-135M-Instruct
task:
  data: ../addition/train.jsonl
  eval_data: ../addition/test.jsonl
  completion_field: answer
  reward: final_number  # It only evaluates.
train:
  algorithm: sft
  steps: 4
  groups_per_step: 8
  lr: 5.0e-5
eval:
  max_new_tokens: 16

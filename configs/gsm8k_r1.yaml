# Qwen2.5-1.5B-Instruct learns to think before it answers GSM8K, with rewards in the style of
# DeepSeek-R1. It is sized for a GPU, and has not been run on one. docs/gsm8k.md explains it.
experiment: gsm8k-r1

model:
  path: Qwen/Qwen2.5-1.5B-Instruct

task:
  data: openai/gsm8k
  data_config: main
  eval_data: openai/gsm8k       # Its split "test".
  prompt_field: question
  system_prompt: >-
    First work the problem out between <think> and </think>.
    Then give only the final number between <answer> and </answer>.
  reward:
    - final_number              # 1 if the last number after the thought is the answer.
    - {function: "gsm8k_r1/rewards.py:tags", weight: 0.5}

sampling:
  group_size: 8
  max_new_tokens: 768
  stop: ["</answer>"]

train:
  algorithm: grpo
  steps: 200
  groups_per_step: 64
  lr: 2.0e-6
  warmup_steps: 10

eval:
  every: 20
  pass_by: final_number

checkpoint:
  every: 20

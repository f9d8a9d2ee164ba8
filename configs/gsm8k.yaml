# Qwen2.5-1.5B-Instruct on GSM8K. It is sized for a GPU, and has not been run on one.
# docs/gsm8k.md has overrides that suit a CPU.
experiment: gsm8k
model:
  path: Qwen/Qwen2.5-1.5B-Instruct
task:
  data: openai/gsm8k
  data_config: main
  eval_data: openai/gsm8k
  eval_split: test
  prompt_field: question
  system_prompt: Reason step by step, and end with the answer as a number.
  reward: final_number
sampling:
  group_size: 4
  max_new_tokens: 1024
train:
  epochs: 10
  groups_per_step: 256
  max_staleness: 2
  lr: 1.7e-5
eval:
  every: 30

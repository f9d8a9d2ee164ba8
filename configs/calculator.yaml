# An agent on the `openai` package learns to solve word problems with a calculator.
experiment: calculator
model:
  path: HuggingFaceTB/SmolLM2-135M-Instruct
task:
  data: calculator/train.jsonl
  eval_data: calculator/test.jsonl
  agent: calculator/agent.py:solve
  max_prompt_tokens: 256
sampling:
  group_size: 8
  max_new_tokens: 12  # For each answer.
train:
  steps: 20
  groups_per_step: 8
  lr: 2.0e-5
eval:
  every: 10

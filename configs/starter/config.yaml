# yaml-language-server: $schema=config.schema.json
#
# A small model learns to answer "What is 47 + 38?". To make it your task, replace the data, the
# reward and the model. `sluice keys` lists every setting, and key=value after the file's name
# replaces one. Paths start at this file's folder.

experiment: demo                # Trials go to runs/demo/. Name one with trial=NAME.

model:
  path: HuggingFaceTB/SmolLM2-135M-Instruct   # A hub id or a folder.
  # lora_rank: 16               # Trains adapters alone, in less memory. Raise train.lr tenfold.

task:
  data: train.jsonl             # JSONL, CSV, Parquet or a hub id. Other columns reach the reward.
  eval_data: test.jsonl         # Held out, and scored before and after training.
  prompt_field: prompt          # Text, or chat messages.
  reward: rewards.py:correct    # In TRL's or verl's form. A list of them is summed.
  # python: .venv/bin/python    # If the reward needs packages of your own.

sampling:
  group_size: 8                 # Samples of each prompt, which are compared with each other.
  max_new_tokens: 16
  temperature: 1.0

train:
  algorithm: grpo               # Or dr_grpo, dapo, rloo, gspo, cispo.
  steps: 20                     # Or epochs.
  groups_per_step: 4            # Prompts in a batch.
  max_staleness: 1              # How far sampling may run behind learning. 0 is on-policy.
  lr: 2.0e-5                    # Larger models want about 1.0e-6.
  schedule: linear

checkpoint:
  every: 10m                    # Or a number of steps. `sluice resume` goes on from the last.

log:
  tensorboard: true             # tensorboard --logdir runs
  # wandb: my-project
  # prometheus: 9464

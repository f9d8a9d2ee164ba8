"""Trains a workload with TRL and prints each step's seconds as a JSON list."""

import argparse
import json
import random
import time
from itertools import pairwise
from typing import Any

from datasets import load_dataset
from transformers import TrainerCallback
from trl import GRPOConfig, GRPOTrainer

from support.workload import WORKLOADS

MICRO_BATCH = 8


class StepClock(TrainerCallback):
    def __init__(self) -> None:
        self.marks: list[float] = []

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self.marks.append(time.perf_counter())

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.marks.append(time.perf_counter())


def random_reward(completions: list[str], **_: Any) -> list[float]:
    return [random.random() for _ in completions]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="holds model/ and prompts.jsonl")
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], required=True)
    args = parser.parse_args()

    work = WORKLOADS[args.workload]
    clock = StepClock()
    ending = {"eos_token_id": list(range(work.end_tokens))}
    config = GRPOConfig(
        output_dir=f"{args.folder}/trl",
        use_cpu=True,
        bf16=args.dtype == "bfloat16",
        model_init_kwargs={"dtype": "float32"},
        gradient_checkpointing=False,
        per_device_train_batch_size=MICRO_BATCH,
        gradient_accumulation_steps=work.groups_per_step * work.group_size // MICRO_BATCH,
        num_generations=work.group_size,
        max_completion_length=work.new_tokens,
        generation_kwargs=ending if work.end_tokens else {"min_new_tokens": work.new_tokens},
        max_steps=args.steps,
        beta=0.0,
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    GRPOTrainer(
        model=f"{args.folder}/model",
        args=config,
        reward_funcs=random_reward,
        train_dataset=load_dataset(
            "json", data_files=f"{args.folder}/prompts.jsonl", split="train"
        ),
        callbacks=[clock],
    ).train()
    print(json.dumps([end - start for start, end in pairwise(clock.marks)]))


if __name__ == "__main__":
    main()

"""Starts TRL on the addition example, and prints when it has a token: MODEL DATA DTYPE FOLDER"""

import os
import sys
import time
from typing import Any

from datasets import load_dataset
from trl import GRPOConfig, GRPOTrainer


def reward(completions: list[Any], **_: Any) -> list[float]:
    return [0.0] * len(completions)


def say_when(*_: Any) -> None:
    print(time.time(), flush=True)
    os._exit(0)


def main() -> None:
    model, data, dtype, folder = sys.argv[1:]
    rows = load_dataset("json", data_files=data, split="train")
    rows = rows.map(lambda row: {"prompt": [{"role": "user", "content": row["prompt"]}]})
    config = GRPOConfig(
        output_dir=folder,
        use_cpu=True,
        bf16=dtype == "bfloat16",
        model_init_kwargs={"dtype": dtype},  # With no master weights to make, it starts soonest.
        per_device_train_batch_size=8,  # One group, so that its first token comes soonest.
        num_generations=8,
        report_to="none",
        disable_tqdm=True,
    )
    trainer = GRPOTrainer(model=model, args=config, reward_funcs=reward, train_dataset=rows)
    trainer.model.lm_head.register_forward_hook(say_when)
    trainer.train()


if __name__ == "__main__":
    main()

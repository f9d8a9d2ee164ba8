"""Trains a Sluice config of sums with TRL. Prints the steps' seconds and accuracies as JSON."""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
import yaml
from datasets import Dataset
from transformers import TrainerCallback
from trl import GRPOConfig, GRPOTrainer

from support.trials import ROOT

sys.path.append(str(ROOT / "python"))
from sluice_scorer.builtin import final_number

MICRO_BATCH = 16


def read_chats(file: Path) -> list[dict[str, Any]]:
    rows = map(json.loads, file.read_text().splitlines())
    return [row | {"prompt": [{"role": "user", "content": row["prompt"]}]} for row in rows]


def correct(completions: list[Any], answer: list[Any], **_: Any) -> list[float]:
    return list(map(final_number, (each[0]["content"] for each in completions), answer))


class Evaluations(TrainerCallback):
    """Times the steps. Evaluates every few steps until the target is reached, and at the end."""

    def __init__(self, flags: argparse.Namespace, new_tokens: int) -> None:
        self.flags, self.new_tokens = flags, new_tokens
        self.rows = read_chats(flags.held_out)
        self.seconds: list[float] = []
        self.accuracies: list[tuple[int, float]] = []

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self.begun = time.perf_counter()

    def on_step_end(self, _: Any, state: Any, __: Any, **parts: Any) -> None:
        self.seconds.append(time.perf_counter() - self.begun)
        step = state.global_step
        has_reached = any(accuracy >= self.flags.target for _, accuracy in self.accuracies)
        if step == state.max_steps or (step % self.flags.every == 0 and not has_reached):
            self.accuracies.append((step, self.accuracy(parts["model"], parts["processing_class"])))
            print("step {}: accuracy {}".format(*self.accuracies[-1]), file=sys.stderr)

    @torch.no_grad()
    def accuracy(self, model: Any, tokenizer: Any) -> float:
        tokenizer.padding_side = "left"
        chats = [row["prompt"] for row in self.rows]
        batch = tokenizer.apply_chat_template(
            chats, add_generation_prompt=True, padding=True, return_tensors="pt"
        )
        ids = model.generate(
            **batch, max_new_tokens=self.new_tokens, do_sample=False, use_cache=True
        )
        texts = tokenizer.batch_decode(
            ids[:, batch["input_ids"].shape[1] :], skip_special_tokens=True
        )
        return fmean(map(final_number, texts, (row["answer"] for row in self.rows)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("held_out", type=Path)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], required=True)
    parser.add_argument("--every", type=int, required=True)
    parser.add_argument("--target", type=float, required=True)
    flags = parser.parse_args()

    ours = yaml.safe_load(flags.config.read_text())
    train, sampling = ours["train"], ours["sampling"]
    evaluations = Evaluations(flags, sampling["max_new_tokens"])
    samples = train["groups_per_step"] * sampling["group_size"]
    with tempfile.TemporaryDirectory() as folder:
        # Both have the same defaults for AdamW, gradient clipping and the temperature.
        config = GRPOConfig(
            output_dir=folder,
            seed=flags.seed,
            use_cpu=True,
            bf16=flags.dtype == "bfloat16",
            model_init_kwargs={"dtype": "float32"},
            gradient_checkpointing=False,
            per_device_train_batch_size=MICRO_BATCH,
            gradient_accumulation_steps=samples // MICRO_BATCH,
            num_generations=sampling["group_size"],
            max_completion_length=sampling["max_new_tokens"],
            max_steps=train["steps"],
            learning_rate=train["lr"],
            lr_scheduler_type=train["schedule"],
            loss_type="dapo",  # This is TRL's name for a mean over the batch's tokens.
            beta=0.0,
            save_strategy="no",
            logging_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        GRPOTrainer(
            model=ours["model"]["path"],
            args=config,
            reward_funcs=correct,
            train_dataset=Dataset.from_list(read_chats(flags.config.parent / ours["task"]["data"])),
            callbacks=[evaluations],
        ).train()
    print(json.dumps([evaluations.seconds, evaluations.accuracies]))


if __name__ == "__main__":
    main()

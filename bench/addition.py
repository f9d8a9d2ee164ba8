"""Trains configs/addition.yaml, and has transformers measure greedy accuracy before and after."""

import json
import re
import sys
import tempfile
from pathlib import Path
from statistics import fmean

import torch
import yaml
from transformers import AutoModelForCausalLM, AutoTokenizer

from support.trials import CONFIGS, run_trial

CONFIG = CONFIGS / "addition.yaml"
MOST_BEFORE, LEAST_AFTER = 0.15, 0.55


def accuracy(source: str | Path, new_tokens: int) -> float:
    """On held-out sums: whether the completion's last number is the answer."""
    lines = (CONFIGS / "addition/test.jsonl").read_text().splitlines()
    rows = [json.loads(line) for line in lines]
    tokenizer = AutoTokenizer.from_pretrained(source, padding_side="left")
    model = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    chats = [[{"role": "user", "content": row["prompt"]}] for row in rows]
    batch = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, padding=True, return_tensors="pt"
    )
    output = model.generate(**batch, max_new_tokens=new_tokens, do_sample=False)
    texts = tokenizer.batch_decode(
        output[:, batch["input_ids"].shape[1] :], skip_special_tokens=True
    )
    return fmean(
        re.findall(r"\d+", text)[-1:] == [str(row["answer"])]
        for text, row in zip(texts, rows, strict=True)
    )


def main() -> None:
    """Arguments are passed on as overrides."""
    config = yaml.safe_load(CONFIG.read_text())
    new_tokens = config["sampling"]["max_new_tokens"]
    with tempfile.TemporaryDirectory() as runs:
        trial = Path(runs, "addition", "bench")
        run_trial(CONFIG, trial, *sys.argv[1:])
        after = accuracy(trial / "model", new_tokens)
    before = accuracy(config["model"]["path"], new_tokens)
    print(f"Greedy accuracy went from {before:.3f} to {after:.3f}; the target is {LEAST_AFTER}")
    sys.exit(not (before < MOST_BEFORE and after >= LEAST_AFTER))


if __name__ == "__main__":
    main()

"""Compares Sluice's greedy text with that of transformers, in float32, on published models."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from huggingface_hub import snapshot_download

from probing import probe

QUESTIONS = [
    "What is the capital of Australia, and why was it chosen?",
    "Write a Python function that reverses a string.",
    "Tom has 17 apples and gives away 9. How many are left? Think step by step.",
]


def agrees(name, new_tokens):
    patterns = ["*.json", "*.jinja", "*.txt", "model*.safetensors"]
    folder = name if Path(name).is_dir() else snapshot_download(name, allow_patterns=patterns)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    chats = [[{"role": "user", "content": question}] for question in QUESTIONS]
    prompts = tokenizer.apply_chat_template(chats, add_generation_prompt=True).input_ids
    with tempfile.TemporaryDirectory() as scratch:
        _, printed = probe(Path(scratch), model=folder, prompts=prompts, new_tokens=new_tokens)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    greedy = {"do_sample": False, "repetition_penalty": 1.0, "max_new_tokens": new_tokens}
    verdicts = []
    for prompt, ours in zip(prompts, json.loads(printed), strict=True):
        theirs = model.generate(torch.tensor([prompt]), **greedy)[0, len(prompt) :].tolist()
        verdicts.append(ours == theirs)
        print(f"{name}: {'equal' if ours == theirs else 'DIFFERENT'}: {tokenizer.decode(ours)!r}")
    return all(verdicts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="hub ids or folders")
    parser.add_argument("--tokens", type=int, default=24, help="for each of three prompts")
    args = parser.parse_args()
    verdicts = [agrees(name, args.tokens) for name in args.models]
    sys.exit(0 if all(verdicts) else 1)

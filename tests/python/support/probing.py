"""Small models of each architecture, and tests/tensor/probe.cpp, which runs Sluice's on them."""

import copy
import json
import random
import subprocess

import torch
from safetensors.torch import load_file

import tiny
from harness import BIN

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
MODELS = {
    "llama": ("llama", {}),
    "llama-tied-biased": (
        "llama",
        {"tie_word_embeddings": True, "attention_bias": True, "mlp_bias": True},
    ),
    "llama3": ("llama", {"rope_parameters": LLAMA3_ROPE, "head_dim": 16}),
    "qwen2": ("qwen2", {"pad_token_id": 66}),  # A token of the first random prompt.
    "qwen2-tied": ("qwen2", {"tie_word_embeddings": True}),
    "qwen3": ("qwen3", {"head_dim": 32, "num_key_value_heads": 6}),
    "qwen3-tied": ("qwen3", {"head_dim": 20, "tie_word_embeddings": True}),
}
TOKENS = random.Random(0).choices(range(259), k=60)


def build(name, **options):
    model_type, fields = MODELS[name]
    return tiny.model(model_type, **copy.deepcopy(fields), **options)


def probe(folder, **request):
    output = folder / "probe.out"
    request = {"model": str(folder), "bfloat16": False, "output": str(output), **request}
    done = subprocess.run(BIN / "probe", input=json.dumps(request), text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return load_file(output), done.stdout


def random_groups(policy, temperature):
    rng = random.Random(1)
    groups = []
    for prompt_length, lengths, rewards in [
        (9, [7, 1, 12, 7], [1.0, 0.0, 0.25, None]),
        (1, [3, 20], [-2.0, 5.0]),
        (23, [1, 1, 1], [0.0, 1.0, 1.0]),
    ]:
        prompt = rng.choices(range(259), k=prompt_length)
        samples = [rng.choices(range(259), k=length) for length in lengths]
        exact = torch.cat([tiny.logprobs(policy, prompt, s, temperature) for s in samples])
        stale = [value + rng.uniform(-2, 0.5) for value in exact.tolist()]  # Some over the cap.
        groups.append({"prompt": prompt, "samples": samples, "rewards": rewards, "logprobs": stale})
    return groups

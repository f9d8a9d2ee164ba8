"""Calls tests/tensor/probe.cpp, which runs Sluice's model code on a folder of weights."""

import json
import random
import subprocess

import torch
from safetensors.torch import load_file

import tiny
from harness import BIN

TOKENS = random.Random(0).choices(range(259), k=60)


def probe(folder, **request):
    output = folder / "probe.out"
    request = {"model": str(folder), "bfloat16": False, "output": str(output), **request}
    done = subprocess.run(BIN / "probe", input=json.dumps(request), text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return load_file(output) if output.exists() else None, done.stdout


def logits_of(model):
    return model(torch.tensor([TOKENS])).logits[0]


def assert_logits_match(folder, model, tolerance=1e-4, **request):
    found, _ = probe(folder, tokens=TOKENS, **request)
    for way in ("learner", "generator"):
        assert (found[way] - logits_of(model)).abs().max() < tolerance, way


def random_groups(policy, temperature):
    """The last group is longer than any tiny model's window, and than two DeltaNet chunks."""
    rng = random.Random(1)
    groups = []
    for prompt_length, lengths, rewards in [
        (9, [7, 1, 12, 7], [1.0, 0.0, 0.25, None]),
        (1, [3, 20], [-2.0, 5.0]),
        (23, [1, 1, 1], [0.0, 1.0, 1.0]),
        (140, [70, 3], [0.5, 0.0]),
    ]:
        prompt = rng.choices(range(259), k=prompt_length)
        samples = [rng.choices(range(259), k=length) for length in lengths]
        exact = torch.cat([tiny.logprobs(policy, prompt, s, temperature) for s in samples])
        stale = [value + rng.uniform(-2, 0.5) for value in exact.tolist()]  # Some over the cap.
        groups.append({"prompt": prompt, "samples": samples, "rewards": rewards, "logprobs": stale})
    return groups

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


def branching_group(policy):
    """The calls of three episodes: histories that grow, fork, are cut, and start afresh."""
    rng = random.Random(2)

    def text(length):
        return rng.choices(range(259), k=length)

    system, calls = text(70), []

    def call(episode, prompt, length):
        answer = text(length)
        exact = tiny.logprobs(policy, prompt, answer, 1).tolist()
        stale = [value + rng.uniform(-0.5, 0.5) for value in exact]
        calls.append({"episode": episode, "prompt": prompt, "answer": answer, "logprobs": stale})
        return prompt + answer

    for episode in range(3):
        first = call(episode, system + text(3), 9)
        second = call(episode, first + text(4), 5)
        call(episode, second + text(2), 1)
        call(episode, second + text(6), 3)  # A fork.
        call(episode, first[:-4] + text(2), 4)  # A rewritten answer.
        call(episode, system[:20] + text(5), 6)  # A summary.
        call(episode, call(episode, text(80), 2), 3)  # Another agent, which goes straight on.
    return {"calls": calls, "rewards": [1.0, 0.0, 0.25]}


def loss_of_each_call_alone(policy, group):
    """GRPO's loss, in which every call is a sequence of its own with its episode's advantage."""
    rewards = torch.tensor(group["rewards"])
    advantages = (rewards - rewards.mean()) / (rewards.std() + 1e-6)
    losses = []
    for call in group["calls"]:
        current = tiny.logprobs(policy, call["prompt"], call["answer"], 1)
        ratio = (current - torch.tensor(call["logprobs"])).exp()
        losses.append(-advantages[call["episode"]] * ratio)
    return torch.cat(losses).mean()

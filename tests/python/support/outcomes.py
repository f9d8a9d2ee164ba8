"""What a trial sampled, and what it learned."""

import hashlib
import json
from statistics import fmean

import pytest
import torch
import transformers
from safetensors.torch import load_file

RECORDING_REWARD = """
import json
def reward(prompts, completions, completion_ids, **_):
    rewards = [float(sum(ids) % 5) for ids in completion_ids]
    with open("groups.jsonl", "a") as file:
        group = {"text": prompts[0], "samples": completion_ids, "rewards": rewards}
        file.write(json.dumps(group | {"completions": completions}) + "\\n")
    return rewards
"""


def recorded_groups(project):
    path = project.folder / "groups.jsonl"
    groups = [json.loads(line) for line in path.read_text().splitlines()]
    path.unlink()
    return sorted(groups, key=lambda group: group["text"])


def trained_model(project):
    return transformers.AutoModelForCausalLM.from_pretrained(project.trial / "model")


def quickstart_accuracy(project):
    tokenizer = transformers.AutoTokenizer.from_pretrained(project.trial / "model")
    numbers = [f"{number:02}" for number in range(100)]
    prompts = torch.tensor(tokenizer([f"{number}=" for number in numbers]).input_ids)
    answers = trained_model(project).generate(prompts, max_new_tokens=2)[:, 3:]
    return fmean(
        a == n[::-1] for a, n in zip(tokenizer.batch_decode(answers), numbers, strict=True)
    )


def first_gradient(project):
    """AdamW's first moment after one unclipped step is a tenth of that step's gradient."""
    moments = load_file(project.trial / "checkpoints" / "step-1" / "first_moment.safetensors")
    return {name: 10 * moment for name, moment in moments.items()}


def assert_first_gradient_is(project, model, loss):
    loss.backward()
    expected = {name: parameter.grad for name, parameter in model.named_parameters()}
    torch.testing.assert_close(first_gradient(project), expected, rtol=0, atol=1e-5)
    assert project.rows("metrics")[0]["loss"] == pytest.approx(loss.item(), abs=1e-5)


def final_bits(project):
    folder = project.trial / "checkpoints" / f"step-{project.checkpoints()[-1]}"
    return hashlib.sha256((folder / "model.safetensors").read_bytes()).hexdigest()

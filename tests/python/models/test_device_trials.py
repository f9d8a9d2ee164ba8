"""Trials with the features that take other ways on a GPU. scripts/gpu-check runs them there."""

import json
import os
import re

import pytest

import tiny
from harness import ON_GPU

ENGINES = ["learner-0", "generation-0"]
# cuBLAS takes its workspaces from LibTorch's allocator. The plan has them in its reserve.
WORKSPACES = 128e6 if os.environ.get("SLUICE_TEST_DEVICE") == "cuda" else 0
KERNELS = (
    "[rms_norm, rope, swiglu, softmax, adamw, attention, decode_attention, fused_qkv, sampling]"
)


@pytest.fixture
def settings(project):
    """Long enough samples, in a small enough cache, for chunked prefill and preemption."""
    tiny.model("qwen3", head_dim=16).save_pretrained(project.folder / "m")
    tiny.tokenizer().save_pretrained(project.folder / "m")
    return [
        *["model.path=m", "model.dtype=bfloat16", "sampling.max_new_tokens=40"],
        *["generation.cache_tokens=400", "generation.token_budget=50", "train.lr=1e-4"],
    ]


def check_engines(project, largest_gap):
    assert max(project.column("metrics", "logprob_gap")) < largest_gap
    for name in ENGINES if ON_GPU else []:
        assert "the self-test passed on GPU 0" in project.log(name)
        peaks = re.findall(r"peaked at (\d+) bytes, of (\d+) planned", project.log(name))
        assert peaks and all(int(peak) <= int(planned) + WORKSPACES for peak, planned in peaks)


def test_a_trial_with_a_reference_and_several_updates_trains_evaluates_and_resumes(
    project, settings
):
    held_out = ["task.eval_data=data.jsonl", "eval.every=2", "learner.micro_batch_tokens=100"]
    objective = ["train.kl_coef=0.1", "train.entropy_coef=0.01", "train.minibatches=2"]
    project.run(*settings, *held_out, *objective, "train.max_staleness=1")
    project.finish_history(16, "learner.recompute=true")
    assert project.column("eval", "step") == [0, 2, 4]
    assert project.column("metrics", "kl")[-1] > 0
    check_engines(project, 0.05)


def test_lora_trains_and_its_checkpoint_evaluates(project, settings):
    project.run(*settings, "model.lora_rank=4", "task.eval_data=data.jsonl")
    check_engines(project, 0.02)
    assert json.loads(project.sluice("eval", "e/t").splitlines()[-1])["step"] == 2


def test_plain_twins_train_as_the_kernels_do(project, settings):
    norms = []
    for trial, disabled in [("kernels", "null"), ("t", KERNELS)]:
        twins = [f"trial={trial}", f"model.disable_kernels={disabled}"]
        project.run(*settings, "model.dtype=float32", "train.steps=1", *twins)
        [row] = (project.trial.with_name(trial) / "metrics.jsonl").read_text().splitlines()
        norms.append(json.loads(row)["grad_norm"])
    assert norms[1] == pytest.approx(norms[0], rel=1e-4)
    assert max(project.column("metrics", "logprob_gap")) < 1e-4

"""`sluice plan`, and the same planner in `check` and `run`."""

import json
import re

import pytest

from harness import ROOT

# These are the sizes in the published config.json of each model.
QWEN3 = {
    "8B": {"hidden_size": 4096, "intermediate_size": 12288, "num_hidden_layers": 36},
    "14B": {"intermediate_size": 17408, "num_hidden_layers": 40, "num_attention_heads": 40},
    "32B": {"intermediate_size": 25600, "num_hidden_layers": 64, "num_attention_heads": 64},
    "30B-A3B": {
        "model_type": "qwen3_moe",
        "hidden_size": 2048,
        "intermediate_size": 6144,
        "num_hidden_layers": 48,
        "num_key_value_heads": 4,
        "num_experts": 128,
        "num_experts_per_tok": 8,
        "moe_intermediate_size": 768,
    },
}
SHARED = {
    "model_type": "qwen3",
    "vocab_size": 151936,
    "hidden_size": 5120,
    "head_dim": 128,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 40960,
    "tie_word_embeddings": False,
}
LONG = ["sampling.max_new_tokens=16384", "task.max_prompt_tokens=1024"]
TABLE = re.findall(
    r"^\| Qwen3-(\S+) \| (\S+) \| (\S+) \| (.*?) \| (.*?) \| (.*?) \|$",
    (ROOT / "docs" / "gpus.md").read_text(),
    re.MULTILINE,
)


def qwen3(project, size):
    """Returns the settings for a model that has only its config.json."""
    (project.folder / size).mkdir(exist_ok=True)
    (project.folder / size / "config.json").write_text(json.dumps(SHARED | QWEN3[size]))
    return [f"model.path={size}", "model.dtype=auto", "train.groups_per_step=8"]


def plan(project, *words, status=0):
    return project.sluice("plan", project.config, *words, status=status)


def test_the_manual_has_each_size():
    assert len(TABLE) == 6


@pytest.mark.parametrize(("size", "gpus", "memory", "settings", "on_gpu", "on_host"), TABLE)
def test_the_sizes_in_the_manual_are_what_plan_says(
    project, size, gpus, memory, settings, on_gpu, on_host
):
    fits = not settings.startswith("Refused")
    words = [*qwen3(project, size), *LONG, "train.max_staleness=1", "sampling.group_size=8"]
    found = json.loads(
        plan(project, *words, f"--gpus={gpus}", f"--memory={memory}", "--json", status=1 - fits)
    )
    assert found["fits"] == fits
    assert all(gpu["bytes"] <= gpu["available_bytes"] for gpu in found["gpus"]) == fits
    assert f"{max(gpu['bytes'] for gpu in found['gpus']) / 1e9:.0f} GB" == on_gpu
    assert f"{found['host']['bytes'] / 1e9:.0f} GB" == on_host
    chosen = [f"{key}={json.dumps(value)}" for key, value in found["settings"].items()]
    assert set(re.findall(r"`(.*?)`", settings)) <= set(chosen)


def test_every_change_that_a_refusal_offers_makes_the_trial_fit(project):
    words = [*qwen3(project, "8B"), *LONG, "learner.offload=false", "train.kl_coef=0.1"]
    machine = ["--gpus", "1x96GB", "--memory", "200GB"]
    found = json.loads(plan(project, *words, *machine, "--json", status=1))
    assert found["changes"][0] == ["learner.offload=auto"]
    for change in found["changes"]:
        plan(project, *words, *change, *machine)
    plan(project, *words, *found["larger_machine"].split())
    assert "It would fit with:\n    learner.offload=auto\n" in plan(
        project, *words, *machine, status=1
    )


def test_without_a_limit_the_prompts_are_measured_or_asked_for(project):
    assert "prompts up to 24 tokens" in plan(project)
    assert "task.max_prompt_tokens" in plan(project, *qwen3(project, "8B"), status=2)


@pytest.mark.parametrize("flag", ["--gpus=8", "--gpus=8x80", "--gpus=999x1GB", "--memory=lots"])
def test_a_machine_that_makes_no_sense_is_refused(project, flag):
    assert f"{flag.split('=')[0]}: expected" in plan(project, flag, status=2)


@pytest.mark.parametrize("command", ["check", "run"])
def test_a_trial_that_cannot_fit_is_refused_before_its_weights_are_looked_for(project, command):
    project.use_strict_device(1)
    words = [*qwen3(project, "32B"), "experiment=e", "trial=t"]
    output = project.sluice(
        command, ROOT / "configs" / "quickstart.yaml", *words, "model.init=pretrained", status=2
    )
    assert "does not fit in memory" in output
    assert "It would fit with:\n    model.lora_rank=16" in output


def test_check_does_not_call_a_trial_ready_whose_hosts_it_cannot_know(project):
    words = [*qwen3(project, "32B"), "cluster.listen=127.0.0.1:0"]
    output = project.check(*words, config=ROOT / "configs" / "quickstart.yaml")
    assert "ready" not in output
    assert "Whether it fits in memory was not checked" in output


@pytest.mark.parametrize(
    ("size", "words", "said"),
    [
        ("8B", "--gpus=1x80GB --memory=150GB", "warning: the host has no room to copy"),
        ("8B", "--gpus=1x80GB --memory=1TB", "The disk needs 294.9 GB for 3 checkpoints"),
        ("32B", "--gpus=8x80GB --memory=1TB learner.count=4 generation.count=1", "GPU 6, 7 unused"),
        ("8B", "--gpus=8x80GB --memory=1TB train.minibatches=8", "has work for only 1"),
        ("8B", "--gpus=16x80GB --memory=1TB", "Each of GPUs 0-7 needs"),
    ],
)
def test_a_plan_says_what_it_costs_and_wastes(project, size, words, said):
    assert said in plan(project, *qwen3(project, size), *LONG, *words.split())


def test_auto_leaves_a_learner_a_margin_and_a_plan_without_one_says_so(project):
    words = [*qwen3(project, "8B"), *LONG, "--memory=1TB", "learner.count=4"]
    plain = ["learner.shard=false", "learner.offload=false", "learner.recompute=true"]
    roomy = json.loads(plan(project, *words, *plain, "--gpus=8x200GB", "--json"))
    words.append(f"--gpus=8x{roomy['gpus'][0]['bytes'] / 0.99e9:.1f}GB")
    assert "warning: under 5% of a learner's GPU" in plan(project, *words, *plain)
    chosen = plan(project, *words)
    assert "learner.shard=true" in chosen
    assert "warning" not in chosen


def test_a_refusal_names_larger_gpus_if_no_number_of_these_would_do(project):
    words = [*qwen3(project, "32B"), *LONG, "--gpus=1x12GB", "--memory=64GB"]
    assert "on a machine with --gpus 8x80GB" in plan(project, *words, status=1)

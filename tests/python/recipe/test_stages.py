"""Trials that start from an adapter, a checkpoint or another trial, and LoRA's targets."""

import shutil

import peft
import pytest
import torch
from safetensors.torch import load_file

import tiny
from families import save_as_published
from outcomes import trained_model

FROZEN = ["train.lr=0", "train.steps=1"]


def assert_same_logits(left, right):
    tokens = torch.arange(30).unsqueeze(0)
    torch.testing.assert_close(left(tokens).logits, right(tokens).logits, rtol=0, atol=2e-5)


def test_a_trial_starts_from_anothers_name_or_checkpoint_and_outlives_it(project):
    project.run("train.steps=3", "checkpoint.every=1", "checkpoint.keep=3")
    source = project.trial
    for name, path, step in [
        ("a", "e/t", 3),
        ("b", "e/t:2", 2),
        ("c", "runs/e/t/checkpoints/step-1", 1),
    ]:
        assert f"start   step {step} of e/t\n" in project.run(
            *FROZEN, f"model.path={path}", project.another_trial(name)
        )
        expected = load_file(source / "checkpoints" / f"step-{step}" / "model.safetensors")
        torch.testing.assert_close(trained_model(project).state_dict(), expected, rtol=0, atol=0)
    assert "has no such checkpoint" in project.check("model.path=e/t:9", status=2)
    assert "parameters" in project.sluice("plan", "config.yaml", "model.path=e/t")

    project.run(
        "model.path=e/t", "teacher.path=e/t:1", "train.kl_coef=0.1", project.another_trial("d")
    )
    assert "e/t:3" in (project.trial / "config.yaml").read_text()
    shutil.rmtree(source)
    project.finish(project.spawn("resume", "e/d", "train.steps=3"))
    assert project.column("metrics", "kl")[0] == 0 < project.column("metrics", "teacher_kl")[0]


def test_a_chain_of_adapters_needs_no_earlier_trial_and_may_be_moved(project):
    project.run("train.steps=1")
    lora = ["model.lora_rank=2", "train.steps=1"]
    project.run(*lora, "model.path=e/t", project.another_trial("a"))
    runs = project.trial.parent
    (runs / "a").rename(runs / "moved")
    project.run(*lora, "model.path=e/moved", project.another_trial("b"))
    for name in ("t", "moved"):
        shutil.rmtree(runs / name)
    project.run(*lora, "model.path=e/moved", "trial=b", "--resume", "train.steps=2")
    project.sluice("export", "e/b", "exported")
    assert project.column("metrics", "step") == [1, 2]


def test_a_peft_adapter_is_merged_or_trained_further(project):
    config = peft.LoraConfig(
        r=4, lora_alpha=12, target_modules=["q_proj", "v_proj"], init_lora_weights=False
    )
    adapted = peft.get_peft_model(tiny.model(), config)
    adapted.peft_config["default"].base_model_name_or_path = str(project.model)
    adapted.save_pretrained(project.folder / "adapter")

    project.run(*FROZEN, "model.path=adapter", project.another_trial("merged"))
    assert_same_logits(trained_model(project), adapted)
    assert "model.lora_rank=4" in project.check("model.path=adapter", "model.lora_rank=8", status=2)

    further = [
        "model.path=adapter",
        "model.lora_rank=4",
        "train.kl_coef=0.1",
        project.another_trial("further"),
    ]
    project.run(*further)
    project.run(*further, "--resume", "train.steps=3", "task.eval_data=data.jsonl")
    assert project.column("metrics", "kl")[0] == 0 < project.column("metrics", "kl")[2]
    result = peft.AutoPeftModelForCausalLM.from_pretrained(project.trial / "adapter")
    assert result.peft_config["default"].base_model_name_or_path == str(project.model)
    assert_same_logits(result, trained_model(project))
    assert '"step":3' in project.sluice("eval", "e/further")

    project.run(
        *FROZEN, "model.path=e/further", "model.lora_rank=4", project.another_trial("again")
    )
    assert_same_logits(
        peft.AutoPeftModelForCausalLM.from_pretrained(project.trial / "adapter"), result
    )


@pytest.mark.parametrize(
    ("family", "targets", "settings"),
    [
        ("llama", ["k_proj", "up_proj"], ["generation.tensor_parallel=2"]),
        ("qwen3_5_moe_text", ["v_proj"], ["learner.count=2", "learner.shard=true"]),
    ],
)
def test_only_the_chosen_modules_get_adapters(project, family, targets, settings):
    base = save_as_published(family, project.folder / "m")
    lora = ["model.path=m", "model.lora_rank=2", "train.lr=0.05"]
    project.run(*lora, f"model.lora_targets=[{','.join(targets)}]", *settings)
    assert max(project.column("metrics", "logprob_gap")) < 1e-4
    merged, before = trained_model(project), base.state_dict()
    changed = {
        name.split(".")[-2]
        for name, value in merged.state_dict().items()
        if not value.equal(before[name])
    }
    assert changed == set(targets)
    assert_same_logits(peft.PeftModel.from_pretrained(base, project.trial / "adapter"), merged)
    assert "modules are down_proj" in project.check(*lora, "model.lora_targets=lm_head", status=2)

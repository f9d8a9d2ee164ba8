"""LoRA against PEFT."""

import copy
import shutil
import signal

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file

import tiny
from families import build
from harness import ENDLESS
from outcomes import RECORDING_REWARD, recorded_groups, trained_model
from probing import TOKENS, logits_of, probe, random_groups

LORA = ["model.lora_rank=4", "model.lora_alpha=12", "train.lr=0.01"]


def adapted(base, adapter, **options):
    model = transformers.AutoModelForCausalLM.from_pretrained(base)
    return peft.PeftModel.from_pretrained(model, adapter, **options)


@pytest.mark.parametrize(
    ("name", "rank"),
    [("llama-tied-biased", 1), ("qwen2", 3), ("qwen3", 8), ("phi3", 2), ("qwen3_5_text", 4)],
)
def test_logits_and_gradient_match_pefts(name, rank, tmp_path):
    base = build(name)
    base.save_pretrained(tmp_path)
    config = peft.LoraConfig(
        r=rank, lora_alpha=2, target_modules="all-linear", init_lora_weights=False
    )
    policy = peft.get_peft_model(copy.deepcopy(base), config)
    policy.save_pretrained(tmp_path / "adapter")
    request = {
        "adapter": str(tmp_path / "adapter/adapter_model.safetensors"),
        "rank": rank,
        "alpha": 2,
    }
    for found in probe(tmp_path, tokens=TOKENS, **request)[0].values():
        assert (found - logits_of(policy)).abs().max() < 1e-4

    groups = random_groups(policy, 0.8)
    tiny.grpo_loss(policy, groups, temperature=0.8, reference=base, kl_coef=0.1).backward()
    expected = {
        k.replace(".default", ""): p.grad for k, p in policy.named_parameters() if p.requires_grad
    }
    request |= {"packs": [[group] for group in groups], "temperature": 0.8, "kl_coef": 0.1}
    for budget, recompute in [(1000, False), (10, True)]:
        gradients, _ = probe(tmp_path, budget=budget, recompute=recompute, **request)
        torch.testing.assert_close(gradients, expected, rtol=1e-4, atol=1e-5)
    gradients, _ = probe(tmp_path, budget=1000, recompute=False, bfloat16=True, **request)
    flat = [torch.cat([g[key].flatten() for key in expected]) for g in (gradients, expected)]
    assert torch.cosine_similarity(*flat, dim=0) > 0.95


@pytest.mark.parametrize("transport", ["shared_memory", "zeromq", "stream"])
def test_peft_and_the_merged_model_are_the_policy_that_was_served(project, tiny_model, transport):
    output = project.run(
        *LORA, "train.steps=4", "train.kl_coef=0.1", f"generation.transport={transport}"
    )
    assert "adapters of rank 4" in output
    assert max(project.column("metrics", "logprob_gap")) < 1e-4
    first, *later = project.column("metrics", "kl")
    assert first == 0 < min(later)

    checkpoint = project.trial / "checkpoints" / "step-4" / "model.safetensors"
    assert all(".lora_" in name for name in load_file(checkpoint))
    shutil.copytree(tiny_model, project.folder / "m")
    found, _ = probe(project.folder / "m", tokens=TOKENS, adapter=str(checkpoint), rank=4, alpha=12)
    assert (found["learner"] - logits_of(tiny.model())).abs().max() > 0.1
    for model in (
        peft.AutoPeftModelForCausalLM.from_pretrained(project.trial / "adapter"),
        trained_model(project),
    ):
        assert (found["learner"] - logits_of(model)).abs().max() < 1e-4


def test_a_step_is_pefts_from_the_checkpoint_before(project, tiny_model):
    project.write_reward(RECORDING_REWARD)
    project.run(*LORA, "task.chat=false", "train.steps=1")
    policy = adapted(tiny_model, project.trial / "adapter", is_trainable=True)
    recorded_groups(project)
    project.resume("train.steps=2", "learner.count=2")
    groups = [g | {"prompt": tiny.tokenizer().encode(g["text"])} for g in recorded_groups(project)]
    tiny.grpo_loss(policy, groups).backward()
    norm = torch.nn.utils.clip_grad_norm_(policy.parameters(), 1).item()
    assert project.column("metrics", "grad_norm")[1] == pytest.approx(norm, rel=1e-4)
    assert "model.lora_rank cannot change" in project.resume("model.lora_rank=8", status=2)


def test_in_bfloat16_it_outlives_its_server_and_its_learner(project):
    launcher = project.start(*LORA, ENDLESS, "model.dtype=bfloat16", "checkpoint.every=2")
    for name in ("generation-0", "learner-0"):
        project.train_on(3)
        project.actor(name).send_signal(signal.SIGKILL)
    project.train_on(3)
    project.stop(launcher)
    project.finish_history(16)
    assert max(project.column("metrics", "logprob_gap")) < 0.05


def test_export_gives_either_form_and_says_when_the_model_is_gone(project, tiny_model):
    shutil.copytree(tiny_model, project.folder / "m")
    project.run(*LORA, "model.path=m")
    project.sluice("export", "e/t", "merged")
    merged = transformers.AutoModelForCausalLM.from_pretrained(project.folder / "merged")
    assert torch.equal(logits_of(merged), logits_of(trained_model(project)))

    tiny.model(seed=1).save_pretrained(project.folder / "m")
    assert "has changed since the trial started" in project.sluice("export", "e/t", "x", status=1)
    shutil.rmtree(project.folder / "m")
    assert "--adapter" in project.sluice("export", "e/t", "x", status=1)
    assert not (project.folder / "x").exists()
    project.sluice("export", "e/t", "x", "--adapter")
    assert (
        logits_of(adapted(tiny_model, project.folder / "x")) - logits_of(merged)
    ).abs().max() < 1e-4


def test_what_cannot_be_adapted_is_refused(project):
    assert "needs model.lora_rank" in project.check("model.lora_alpha=8", status=2)
    assert "model.init is random" in project.check(*LORA, "model.init=random", status=2)
    project.run()
    assert "without model.lora_rank" in project.sluice("export", "e/t", "x", "--adapter", status=2)

"""Trials on every model family, and what they export."""

import json
import shutil
import signal
from statistics import fmean

import peft
import pytest
import torch
import transformers

import tiny
from families import MODELS, MULTIMODAL, QWEN3_5, build, save_as_published, stored_tensors
from harness import ENDLESS, ROOT
from outcomes import RECORDING_REWARD, quickstart_accuracy, recorded_groups
from probing import TOKENS, logits_of, probe

FAMILIES = [name for name in [*MODELS, *MULTIMODAL] if "-" not in name and name != "llama3"]
# The cache holds less than one group, so samples are preempted.
CRAMPED = ["generation.cache_tokens=208", "generation.token_budget=100"]
SETTINGS = ["model.path=m", "task.chat=false", "sampling.max_new_tokens=20", *CRAMPED]


def start_from(project, name):
    """The prompts are longer than any tiny model's window, and than two DeltaNet chunks."""
    project.write_rows([{"prompt": f"{row} " + "word " * 27} for row in range(16)])
    project.write_reward(RECORDING_REWARD)
    return save_as_published(name, project.folder / "m")


def deaths(project):
    """A trial outlives an actor that crashes, so its result alone would not show the crash."""
    texts = project.column("logs/restarts", "text")
    return [text for text in texts if "ended by signal" in text or "exited with status" in text]


def load_whole(model_class, folder):
    model, report = model_class.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    return model


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_trains_resumes_on_two_learners_and_exports(project, name):
    start = start_from(project, name)
    original = stored_tensors(project.folder / "m")
    project.run(*SETTINGS, "train.kl_coef=0.1", "train.steps=1")
    recorded_groups(project)
    policy = load_whole(type(start), project.trial / "model")
    project.resume("train.steps=2", "learner.count=2")

    assert not deaths(project)
    first, second = project.rows("metrics")
    assert max(first["logprob_gap"], second["logprob_gap"]) < 1e-4
    assert first["kl"] == 0 < second["kl"]
    assert ("expert_imbalance" in second) == ("moe" in name)
    groups = [g | {"prompt": tiny.tokenizer().encode(g["text"])} for g in recorded_groups(project)]
    tiny.grpo_loss(policy, groups, reference=start, kl_coef=0.1).backward()
    norm = torch.nn.utils.clip_grad_norm_(policy.parameters(), 1).item()
    assert second["grad_norm"] == pytest.approx(norm, rel=1e-3)

    shutil.rmtree(project.folder / "m")
    project.sluice("export", "e/t", "narrow", "--dtype=bfloat16")
    assert load_whole(type(start), project.folder / "narrow").dtype == torch.bfloat16
    learners = probe(project.trial / "model", tokens=TOKENS)[0]["learner"]
    assert (learners - logits_of(start)).abs().max() > 0.01
    for model_class in (type(start), transformers.AutoModelForCausalLM):
        exported = model_class.from_pretrained(project.trial / "model")
        assert (learners - logits_of(exported)).abs().max() < 1e-4
    untrained = [key for key in original if any(s in key for s in ("vis", "mtp", "projector"))]
    assert bool(untrained) == (name in MULTIMODAL)
    for folder in (project.trial / "model", project.folder / "narrow"):
        exported = stored_tensors(folder)
        torch.testing.assert_close(
            *({k: t[k] for k in untrained} for t in (exported, original)), rtol=0, atol=0
        )


@pytest.mark.filterwarnings("error:.*missing adapter keys")
@pytest.mark.parametrize("name", FAMILIES)
def test_a_familys_adapter_loads_in_peft(project, name):
    start = start_from(project, name)
    lora = ["model.lora_rank=4", "model.lora_alpha=12", "train.lr=0.01", "train.kl_coef=0.1"]
    project.run(*SETTINGS, *lora)
    assert not deaths(project)
    assert max(project.column("metrics", "logprob_gap")) < 1e-4
    recorded_groups(project)
    adapter = project.trial / "adapter"
    weights = str(adapter / "adapter_model.safetensors")
    learners = probe(project.folder / "m", tokens=TOKENS, adapter=weights, rank=4, alpha=12)[0]
    assert (learners["learner"] - logits_of(start)).abs().max() > 0.01
    base = type(start).from_pretrained(project.folder / "m")
    policy = peft.PeftModel.from_pretrained(base, adapter, is_trainable=True)
    for model in (
        policy,
        peft.AutoPeftModelForCausalLM.from_pretrained(adapter),
        load_whole(type(start), project.trial / "model"),
    ):
        assert (learners["learner"] - logits_of(model)).abs().max() < 1e-4

    if name in MULTIMODAL:
        assert '"reward"' in project.sluice("eval", "e/t", "task.eval_data=data.jsonl")
        recorded_groups(project)
    if name == "gemma3":
        shutil.copytree(adapter, project.folder / "m", dirs_exist_ok=True)
        project.check("model.path=m", "trial=merged")
    if "moe" not in name:
        return
    project.resume("train.steps=3")
    groups = [g | {"prompt": tiny.tokenizer().encode(g["text"])} for g in recorded_groups(project)]
    tiny.grpo_loss(policy, groups, reference=start, kl_coef=0.1).backward()
    norm = torch.nn.utils.clip_grad_norm_(policy.parameters(), 1).item()
    assert project.column("metrics", "grad_norm")[2] == pytest.approx(norm, rel=1e-3)


@pytest.mark.parametrize("name", ["gemma3", "qwen3_5_moe"])
def test_in_bfloat16_it_outlives_its_server_and_its_learner(project, name):
    start_from(project, name)
    settings = ["model.dtype=bfloat16", "checkpoint.every=2", "train.max_staleness=2"]
    launcher = project.start(*SETTINGS, ENDLESS, *settings, "train.lr=1e-5")
    for actor in ("generation-0", "learner-0"):
        project.train_on(2)
        project.actor(actor).send_signal(signal.SIGKILL)
    project.train_on(2)
    project.stop(launcher)
    project.finish_history(16)
    assert len(deaths(project)) == 2
    assert max(project.column("metrics", "logprob_gap")) < 0.05


@pytest.mark.parametrize("model_type", ["qwen3_5_text", "qwen3_5_moe_text"])
def test_qwen3_5_learns_the_quickstart(project, model_type):
    folder = shutil.copytree(ROOT / "configs" / "quickstart-model", project.folder / "m")
    llama = json.loads((folder / "config.json").read_text())
    del llama["architectures"], llama["model_type"]
    layers = {"num_hidden_layers": 2, "layer_types": ["linear_attention", "full_attention"]}
    experts = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
    fields = llama | QWEN3_5 | layers | {"model_type": model_type}
    if "moe" in model_type:
        fields |= experts | {"shared_expert_intermediate_size": 32}
    (folder / "config.json").write_text(json.dumps(fields))
    project.run_quickstart("model.path=m", "train.schedule=cosine")  # The last weights settle.
    rewards = project.column("metrics", "reward")
    assert rewards[0] < 0.5
    assert fmean(rewards[-10:]) >= 0.9
    assert quickstart_accuracy(project) >= 0.9


def test_routing_is_replayed_unless_that_is_turned_off(project):
    start_from(project, "qwen3_moe")
    settings = ["model.path=m", "task.chat=false", "train.steps=4", "train.lr=0.01"]
    project.run(*settings, "train.minibatches=2")
    for row in project.rows("metrics"):
        assert row["routing_mismatch"] > 0  # The second update's router differs from the sampler's.
        assert 1 < row["expert_imbalance"] <= 3
        assert 0 <= row["idle_experts"] < 1
    for overrides in (["train.minibatches=2", "train.replay_routing=false"], []):
        shutil.rmtree(project.trial)
        project.run(*settings, *overrides)
        assert max(project.column("metrics", "routing_mismatch")) < 1e-3


def test_an_export_never_lacks_the_vision_tower_silently(project):
    start_from(project, "qwen3_5")
    project.run(*SETTINGS, "train.steps=1")
    project.sluice("export", "e/t", "narrow", "--dtype=bfloat16")
    types = {
        k: t.dtype for k, t in stored_tensors(project.folder / "narrow").items() if "A_log" in k
    }
    assert set(types.values()) == {torch.float32}
    kept = project.trial / "untrained.safetensors"
    kept.write_bytes(kept.read_bytes()[:-4] + b"\1\2\3\4")
    for damage in (lambda: None, kept.unlink):
        damage()
        assert "weights that are not trained" in project.sluice("export", "e/t", "x", status=1)
        assert not (project.folder / "x").exists()
    (project.trial / "base" / "checksums.txt").unlink()
    project.sluice("export", "e/t", "x")


def test_phis_export_names_no_remote_code(project):
    start_from(project, "phi3")
    path = project.folder / "m" / "config.json"
    remote = {"auto_map": {"AutoConfig": "configuration_phi3.Phi3Config"}}
    path.write_text(json.dumps(json.loads(path.read_text()) | remote))
    project.run(*SETTINGS, "train.steps=1")
    assert "auto_map" not in json.loads((project.trial / "model" / "config.json").read_text())


def test_what_cannot_be_replayed_or_exported_is_refused(project):
    assert "this model is dense" in project.check("train.replay_routing=true", status=2)
    start_from(project, "gemma3")
    assert "no random vision tower" in project.check("model.path=m", "model.init=random", status=2)
    model = build("qwen3_moe")
    model.config.max_position_embeddings = 1 << 22
    model.config.num_experts_per_tok = 6
    model.config.num_hidden_layers = 100
    model.config.save_pretrained(project.folder / "m")
    long = ["model.path=m", "model.init=random", "sampling.max_new_tokens=1000000"]
    assert "set train.replay_routing=false" in project.check(*long, status=2)

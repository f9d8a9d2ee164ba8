"""Whole trials, through the real processes."""

import shutil
from collections import Counter
from statistics import fmean

import pytest
import torch
import transformers
import yaml

import tiny
from harness import ON_GPU, ROOT
from outcomes import RECORDING_REWARD, quickstart_accuracy, recorded_groups, trained_model


def test_the_quickstart_learns(project):
    assert ("GPU 0" in project.finish(project.start_quickstart())) == ON_GPU
    rewards = project.column("metrics", "reward")
    assert rewards[0] < 0.5
    assert fmean(rewards[-10:]) >= 0.9
    assert quickstart_accuracy(project) >= 0.9


def test_a_step_is_plain_pytorchs_on_the_very_ids_that_were_sampled(project):
    """The model mostly says "a", "b", half a character, and the end token, which also pads."""
    tokenizer = tiny.tokenizer()
    a, b, half = *tokenizer.convert_tokens_to_ids(["a", "b"]), tokenizer.encode("é")[1]
    model = tiny.model(attention_bias=True, tie_word_embeddings=True)
    with torch.no_grad():
        model.model.layers[-1].self_attn.o_proj.bias[0] = 30
        model.model.embed_tokens.weight[[a, b, half, tiny.END], 0] = 1
    # Only our config may decide the distribution.
    model.generation_config.update(do_sample=True, top_k=1, repetition_penalty=5.0)
    model.save_pretrained(project.folder / "m")
    tokenizer.save_pretrained(project.folder / "m")
    project.write_reward(RECORDING_REWARD)

    project.run(
        *["model.path=m", "task.chat=false", "sampling.temperature=0.9", "sampling.group_size=8"],
        *["train.steps=1", "train.groups_per_step=8", "train.weight_decay=0.1"],
        *["train.adam_epsilon=1e-3", "train.max_grad_norm=0.1", "learner.micro_batch_tokens=20"],
    )
    groups = recorded_groups(project)
    samples = [sample for group in groups for sample in group["samples"]]
    texts = [text for group in groups for text in group["completions"]]
    assert any("ab" in text for text in texts), "none would re-encode as another id"
    assert any(text.endswith("\N{REPLACEMENT CHARACTER}") for text in texts)
    assert any(sample[-1] == tiny.END for sample in samples)

    for group in groups:
        group["prompt"] = tokenizer.encode(group["text"])
    loss = tiny.grpo_loss(model, groups, temperature=0.9)
    loss.backward()
    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
    kinds = [
        {"params": [p for p in model.parameters() if p.ndim == rank], "weight_decay": decay}
        for rank, decay in ((2, 0.1), (1, 0.0))
    ]
    torch.optim.AdamW(kinds, lr=1e-3, eps=1e-3).step()

    [metrics] = project.rows("metrics")
    assert metrics["tokens"] == sum(map(len, samples))
    assert metrics["loss"] == pytest.approx(loss.item(), abs=1e-5)
    assert metrics["grad_norm"] == pytest.approx(norm.item(), rel=1e-4)
    assert metrics["logprob_gap"] < 1e-4
    trained = trained_model(project)
    torch.testing.assert_close(trained.state_dict(), model.state_dict(), rtol=0, atol=1e-6)
    assert {row["completion"] for row in project.rows("samples")} <= set(texts)


def test_the_same_seed_gives_the_same_samples_on_one_server_or_two(project):
    project.write_reward(RECORDING_REWARD)
    runs = []
    for overrides in (["generation.count=1"], ["generation.count=2"], ["seed=2"]):
        project.run(
            "train.steps=1", "train.groups_per_step=16", "sampling.group_size=8", *overrides
        )
        runs.append([group["samples"] for group in recorded_groups(project)])
        shutil.rmtree(project.trial)
    assert runs[0] == runs[1] != runs[2]
    assert all(len(set(map(tuple, samples))) == 8 for samples in runs[1])


@pytest.mark.parametrize("staleness", [0, 1, 4])
def test_the_ledger_shows_bounded_staleness_and_each_prompt_once(project, staleness):
    project.write_rows([{"prompt": f"say {i}", "answer": i} for i in range(22)])
    project.write_reward("""
        import random, time
        def reward(completions, answer, trainer_state, **_):
            rng = random.Random(answer[0] * 1000 + trainer_state.global_step)
            time.sleep(min(0.8, 0.02 * rng.lognormvariate(0, 1.5)))
            return [None if answer[0] == 5 else rng.random() for _ in completions]
    """)
    project.run(
        *["train.steps=25", f"train.max_staleness={staleness}"],
        *["rollout.count=3", "generation.count=2", "generation.routing=round_robin"],
    )
    ledger = project.rows("ledger")
    trained = [row for row in ledger if row["outcome"] == "trained"]
    project.check_history(22)
    assert max(row["step"] - 1 - row["min_version"] for row in trained) == staleness
    assert all(row["min_version"] <= row["max_version"] < row["step"] for row in trained)
    assert {row["prompt"] for row in ledger if row["outcome"] != "trained"} == {5}


def test_bfloat16_logs_its_gap_and_a_kl_term_its_value(project):
    overrides = ["model.dtype=bfloat16", "train.kl_coef=0.1", "train.max_staleness=0"]
    project.finish(project.start_quickstart("train.steps=4", "learner.recompute=true", *overrides))
    assert all(0 <= gap < 0.05 for gap in project.column("metrics", "logprob_gap"))
    kl = project.column("metrics", "kl")
    assert kl[0] == 0 < kl[-1]


@pytest.mark.parametrize(("stored", "ranks"), [(torch.bfloat16, 2), (torch.float32, 1)])
def test_master_weights_start_as_the_model_to_the_last_bit(project, stored, ranks):
    model = tiny.model().to(stored)
    model.save_pretrained(project.folder / "m")
    tiny.tokenizer().save_pretrained(project.folder / "m")
    project.run("model.path=m", "model.dtype=bfloat16", "train.lr=0", f"learner.count={ranks}")
    trained = trained_model(project)
    for name, weight in trained.state_dict().items():
        assert weight.equal(model.state_dict()[name].float()), name


def test_a_cache_too_small_for_a_group_still_serves_it(project):
    overrides = ["generation.cache_tokens=8", "generation.block_size=2", "train.max_staleness=0"]
    project.finish(project.start_quickstart("train.steps=2", "train.groups_per_step=2", *overrides))
    assert max(project.column("metrics", "logprob_gap")) < 1e-4


def test_a_gradient_that_is_never_finite_ends_the_run(project):
    model = tiny.model()
    with torch.no_grad():  # The logits are finite, but their slope overflows.
        model.model.layers[0].mlp.down_proj.weight.fill_(1e37)
        model.model.layers[0].mlp.up_proj.weight.zero_()
    model.save_pretrained(project.folder / "m")
    process = project.start_quickstart("model.path=m", "model.init=pretrained")
    assert "the gradient was not finite 3 times in a row" in project.finish(process, status=1)
    assert project.rows("metrics") == []
    assert set(project.column("ledger", "outcome")) == {"failed"}


def test_epochs_skipped_prompts_and_the_resolved_config(project):
    project.write_rows([{"prompt": "x" * (300 if i == 2 else 3)} for i in range(7)])
    output = project.run(
        "train.steps=null", "train.epochs=2", "task.long_prompts=skip", "task.shuffle=no"
    )
    assert "1 longer ones skipped" in output
    outcomes = Counter((row["prompt"] == 2, row["outcome"]) for row in project.rows("ledger"))
    assert outcomes == {(False, "trained"): 12, (True, "filtered"): 2}

    resolved = yaml.safe_load((project.trial / "config.yaml").read_text())
    assert (resolved["train"]["steps"], resolved["train"]["adam_epsilon"]) == (3, 1e-8)
    project.run("trial=again", config=project.trial / "config.yaml")
    again = yaml.safe_load((project.trial.with_name("again") / "config.yaml").read_text())
    assert again == resolved | {"trial": "again"}


def test_a_real_model_from_the_hub_trains(project):
    overrides = ["experiment=e", "trial=t", "train.steps=1", "train.groups_per_step=2"]
    project.run(*overrides, "model.dtype=float32", config=ROOT / "configs" / "addition.yaml")
    assert project.rows("metrics")[0]["logprob_gap"] < 1e-4
    tokenizer = transformers.AutoTokenizer.from_pretrained(project.trial / "model")
    assert "<|im_start|>" in tokenizer.chat_template
    assert project.rows("samples")[0]["prompt_text"].endswith(
        "?<|im_end|>\n<|im_start|>assistant\n"
    )

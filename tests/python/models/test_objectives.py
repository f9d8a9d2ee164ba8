"""Each objective, through a whole trial, against scalar formulas and against TRL."""

import copy
import shutil
from statistics import fmean, stdev

import datasets
import pytest
import torch
import trl

import tiny
from harness import wait_until
from outcomes import RECORDING_REWARD, quickstart_accuracy, recorded_groups, trained_model

LENGTH = 10
LR, EPSILON = 0.01, 0.01
DEALT = [[1, 0], [2, 3]]  # The first four rows, in two minibatches.
# Advantage, ratio, normalization, and the clips.
PRESETS = {
    "grpo": ("standardized", "token", "token", 0.2, 0.2),
    "dr_grpo": ("centered", "token", "constant", 0.2, 0.2),
    "dapo": ("standardized", "token", "token", 0.2, 0.28),
    "rloo": ("leave_one_out", "token", "constant", 0.2, 0.2),
    "gspo": ("standardized", "sequence", "sequence", 3e-4, 4e-4),
    "cispo": ("standardized", "truncated", "token", 1, 0.1),
}
IN_TRL = {
    "grpo": {"loss_type": "dapo"},
    "dr_grpo": {"loss_type": "dr_grpo"},
    "dapo": {"loss_type": "dapo", "epsilon_high": 0.28},
    "gspo": {
        "loss_type": "grpo",
        "importance_sampling_level": "sequence",
        "epsilon": 3e-4,
        "epsilon_high": 4e-4,
    },
    "cispo": {"loss_type": "cispo", "epsilon_high": 1.1},
}


@pytest.fixture
def model(project):
    """It often ends early, so that samples differ in length."""
    result = tiny.model(attention_bias=True, eos_token_id=list(range(tiny.END, 40)))
    result.save_pretrained(project.folder / "m")
    tiny.tokenizer().save_pretrained(project.folder / "m")
    project.write_reward(RECORDING_REWARD)
    return result


def one_step(project, algorithm, *overrides):
    """Returns the groups, by row."""
    project.run(
        *["model.path=m", "task.chat=false", "task.shuffle=false", "train.steps=1"],
        *[f"sampling.max_new_tokens={LENGTH}", "sampling.group_size=6", "train.max_grad_norm=0"],
        *[f"train.algorithm={algorithm}", f"train.lr={LR}", f"train.adam_epsilon={EPSILON}"],
        *(["train.clip_high=0.1"] if algorithm == "cispo" else []),  # So that it is reached.
        *overrides,
    )
    groups = recorded_groups(project)
    for group in groups:
        group["prompt"] = tiny.tokenizer().encode(group["text"])
        if algorithm == "dapo":
            penalties = [max(0, len(sample) - 8) / 2 for sample in group["samples"]]
            group["rewards"] = [r - p for r, p in zip(group["rewards"], penalties, strict=True)]
    assert {1, LENGTH} <= {len(sample) for group in groups for sample in group["samples"]}
    return groups


def samples_of(groups, kind):
    """Each is a prompt, a completion and its advantage."""
    for group in groups:
        rewards = group["rewards"]
        for i, sample in enumerate(group["samples"]):
            advantage = {
                "standardized": (rewards[i] - fmean(rewards)) / (stdev(rewards) + 1e-6),
                "centered": rewards[i] - fmean(rewards),
                "leave_one_out": rewards[i] - fmean(rewards[:i] + rewards[i + 1 :]),
            }[kind]
            yield group["prompt"], sample, advantage


def scalar_loss(model, start, groups, choices, entropy_coef=0):
    advantages, ratios, normalization, low, high = choices
    sums, lengths = [], []
    for prompt, sample, advantage in samples_of(groups, advantages):
        logits = model(torch.tensor([prompt + sample])).logits[0, len(prompt) - 1 : -1]
        entropies = torch.distributions.Categorical(logits=logits).entropy()
        current = tiny.logprobs(model, prompt, sample, 1)
        drift = current - tiny.logprobs(start, prompt, sample, 1).detach()
        total = -entropy_coef * entropies.sum()
        for t in range(len(sample)):
            ratio = (drift.mean() if ratios == "sequence" else drift[t]).exp()
            clipped = min(max(ratio.item(), 1 - low), 1 + high)
            if ratios == "truncated":
                total = total - clipped * advantage * current[t]
            elif clipped * advantage < ratio.item() * advantage:
                total = total - clipped * advantage
            else:
                total = total - ratio * advantage
        sums.append(total)
        lengths.append(len(sample))
    if normalization == "sequence":
        return sum(s / n for s, n in zip(sums, lengths, strict=True)) / len(sums)
    return sum(sums) / (sum(lengths) if normalization == "token" else len(sums) * LENGTH)


def assert_step_is(project, model, loss_of, minibatches):
    optimizer = torch.optim.AdamW(model.parameters(), lr=LR, eps=EPSILON, weight_decay=0)
    losses, norms = [], []
    for minibatch in minibatches:
        optimizer.zero_grad()
        loss = loss_of(minibatch)
        loss.backward()
        losses.append(loss.item())
        norms.append(torch.nn.utils.clip_grad_norm_(model.parameters(), 1e9).item())
        optimizer.step()
    [metrics] = project.rows("metrics")
    assert metrics["grad_norm"] == pytest.approx(fmean(norms), rel=1e-3)
    if all(minibatch is minibatches[0] for minibatch in minibatches):
        assert metrics["loss"] == pytest.approx(fmean(losses), abs=1e-4)
    torch.testing.assert_close(
        trained_model(project).state_dict(), model.state_dict(), rtol=0, atol=2e-5
    )


def trl_trainer(project, model, kind, **settings):
    arguments = getattr(trl, f"{kind}Config")(
        output_dir=project.folder / "trl",
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
        max_completion_length=LENGTH,
        beta=0.0,
        report_to="none",
        **settings,
    )
    return getattr(trl, f"{kind}Trainer")(
        model=model,
        args=arguments,
        processing_class=tiny.tokenizer(),
        reward_funcs=lambda **_: [],
        train_dataset=datasets.Dataset.from_list([{"prompt": ""}]),
    )


def trl_inputs(model, groups, advantage):
    """All prompts have one length."""
    prompts, samples, advantages = zip(*samples_of(groups, advantage), strict=True)
    old = [tiny.logprobs(model, p, s, 1).detach() for p, s in zip(prompts, samples, strict=True)]
    mask = torch.tensor([[int(t < len(sample)) for t in range(LENGTH)] for sample in samples])
    return {
        "prompt_ids": torch.tensor(prompts),
        "prompt_mask": torch.ones_like(torch.tensor(prompts)),
        "completion_ids": torch.tensor([s + [tiny.END] * (LENGTH - len(s)) for s in samples]),
        "completion_mask": mask,
        "advantages": torch.tensor(advantages),
        "old_per_token_logps": torch.nn.utils.rnn.pad_sequence(old, batch_first=True),
        "old_logps": torch.stack([values.sum() for values in old]),
        "num_items_in_batch": mask.sum(),
    }


@pytest.mark.parametrize("algorithm", PRESETS)
def test_three_updates_match_the_formulas_and_trl(project, model, algorithm):
    groups = one_step(project, algorithm, "train.passes=3", "learner.micro_batch_tokens=20")
    assert project.column("metrics", "clipped")[0] > 0
    start, twin = copy.deepcopy(model), copy.deepcopy(model)
    choices = PRESETS[algorithm]
    assert_step_is(project, model, lambda g: scalar_loss(model, start, g, choices), [groups] * 3)
    if algorithm in IN_TRL:
        trainer = trl_trainer(project, twin, "GRPO", **IN_TRL[algorithm])
        inputs = trl_inputs(start, groups, choices[0])
        assert_step_is(project, twin.eval(), lambda x: trainer.compute_loss(twin, x), [inputs] * 3)


def test_one_update_of_rloo_has_trls_gradient_over_the_length_limit(project, model):
    groups = one_step(project, "rloo")
    trainer = trl_trainer(project, model, "RLOO")
    (
        trainer.compute_loss(model.eval(), trl_inputs(model, groups, "leave_one_out")) / LENGTH
    ).backward()
    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1e9).item()
    assert project.column("metrics", "grad_norm") == [pytest.approx(norm, rel=1e-4)]
    torch.optim.AdamW(model.parameters(), lr=LR, eps=EPSILON, weight_decay=0).step()
    torch.testing.assert_close(
        trained_model(project).state_dict(), model.state_dict(), rtol=0, atol=2e-5
    )


@pytest.mark.parametrize(("learners", "passes"), [(1, 1), (3, 2)])
def test_own_choices_with_minibatches_and_an_entropy_bonus(project, model, learners, passes):
    groups = one_step(
        project,
        "gspo",
        "train.advantage=leave_one_out",
        "train.normalization=token",
        *["train.clip_low=0.05", "train.clip_high=0.05", "train.entropy_coef=0.3"],
        *["train.minibatches=2", f"train.passes={passes}", f"learner.count={learners}"],
    )
    [metrics] = project.rows("metrics")
    assert metrics["tokens"] == sum(len(sample) for group in groups for sample in group["samples"])
    assert 0 < metrics["entropy"] < torch.tensor(259).log()
    start = copy.deepcopy(model)
    choices = ("leave_one_out", "sequence", "token", 0.05, 0.05)
    dealt = [[groups[row] for row in rows] for rows in DEALT]
    assert_step_is(
        project, model, lambda g: scalar_loss(model, start, g, choices, 0.3), dealt * passes
    )


def test_several_updates_a_step_resume_as_if_never_stopped(project):
    settings = [
        "train.minibatches=2",
        "train.passes=2",
        "train.algorithm=gspo",
        "train.adam_epsilon=0.01",
    ]
    project.run(*settings, "train.steps=4")
    expected = copy.deepcopy(trained_model(project).state_dict())
    shutil.rmtree(project.trial)
    project.run(*settings, "train.steps=2")
    assert "train.passes cannot change" in project.resume("train.passes=3", status=2)
    project.resume("train.steps=4", "learner.count=2")
    torch.testing.assert_close(trained_model(project).state_dict(), expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("learners", [1, 2])
def test_a_stop_does_not_wait_for_a_step_of_many_updates(project, learners):
    project.write_rows([{"prompt": "x" * 200, "answer": i} for i in range(256)])
    long = ["train.passes=1000", "train.minibatches=128", "train.groups_per_step=256"]
    launcher = project.start(*long, f"learner.count={learners}")
    project.wait_for_launch()
    wait_until(lambda: project.status()["leases"].get("done") == 256)
    project.stop(launcher)
    assert project.rows("metrics") == project.rows("ledger") == []


def test_dapo_replaces_groups_that_are_uniform_before_the_length_penalty(project, model):
    project.write_reward("""
        def reward(completions, answer, **_):
            return [answer[0] % 2 * i for i in range(len(completions))]
    """)
    project.run("model.path=m", "train.algorithm=dapo", f"sampling.max_new_tokens={LENGTH}")
    project.check_history(16)
    ledger = project.rows("ledger")
    assert {(row["prompt"] % 2, row["outcome"]) for row in ledger} == {
        (0, "filtered"),
        (1, "trained"),
    }
    for row in project.rows("metrics"):
        assert row["length_penalty"] < 0
        assert row["reward"] == pytest.approx(1.5 + row["length_penalty"])


@pytest.mark.parametrize("algorithm", [name for name in PRESETS if name != "grpo"])
def test_each_learns_the_quickstart(project, algorithm):
    # DAPO has nothing left to train on once every sample is right.
    steps = ["train.steps=100" if algorithm == "dapo" else "train.stop_at_reward=0.97"]
    project.run_quickstart(f"train.algorithm={algorithm}", *steps)
    assert quickstart_accuracy(project) >= 0.9


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("train.minibatches=3", "must divide train.groups_per_step, which is 4"),
        ("train.overlong_tokens=7", "is over sampling.max_new_tokens"),
        ("train.overlong_penalty=2", "does nothing unless"),
        ("train.ppo_mini_batch_size=2", "divided by that size"),
        ("train.num_iterations=2", "is train.passes"),
    ],
)
def test_settings_that_do_not_fit_are_refused(project, setting, message):
    assert message in project.check(setting, status=2)

"""Real trials that are each broken in one way, and healthy ones."""

import json

import pytest
import torch

import tiny

REWARDS = """
    def vowels(completions, **_):
        return [sum(map(text.count, "aeiou")) / 4 for text in completions]

    def noise(completion_ids, answer, **_):
        return [hash((*ids, row)) % 7 / 7 for ids, row in zip(completion_ids, answer)]

    def never(completions, **_):
        return [0.0] * len(completions)

    def always(completions, **_):
        return [1.0] * len(completions)

    def abstains(completions, **_):
        return [None] * len(completions)

    def ends(completion_ids, **_):
        return [float(ids[-1] == 1) for ids in completion_ids]

    def short(completion_ids, **_):
        return [-len(ids) for ids in completion_ids]

    def unlike_held_out(completion_ids, answer, **_):
        return [len(ids) * (1 if row < 0 else -1) for ids, row in zip(completion_ids, answer)]
"""
SIZES = ["sampling.group_size=8", "sampling.max_new_tokens=12"]


def save_model(project, end_bias):
    """A random model whose end token has a constant added to its logit. Returns the setting."""
    model = tiny.model(attention_bias=True)
    with torch.no_grad():
        model.model.layers[-1].self_attn.o_proj.bias[0] = 3
        model.lm_head.weight[tiny.END] = 0
        model.lm_head.weight[tiny.END, 0] = end_bias
    for part in (model, tiny.tokenizer()):
        part.save_pretrained(project.folder / "model")
    project.write_reward(REWARDS)
    return "model.path=model"


def rewards(*names):
    return f"task.reward={json.dumps([f'rewards.py:{name}' for name in names])}"


def check_diagnosis(project, output, cause, setting):
    """The console, `status` and the report say the same."""
    [diagnosis] = project.status()["diagnoses"]
    assert diagnosis["cause"] == cause
    assert setting in diagnosis["remedy"]
    project.sluice("report", "e")
    page = (project.folder / "report.html").read_text().replace("&#39;", "'")
    for text in (output, project.sluice("status", "e/t"), page):
        assert diagnosis["finding"] in text and diagnosis["remedy"] in text
    return diagnosis["finding"]


def test_samples_that_are_cut_off(project):
    output = project.run(save_model(project, -3), *SIZES, rewards("ends"), "train.steps=4")
    finding = check_diagnosis(project, output, "cut_off", "sampling.max_new_tokens, which is 12")
    assert "100% of the samples" in finding


def test_groups_whose_rewards_are_all_equal(project):
    output = project.run(save_model(project, 1), *SIZES, rewards("never"), "train.steps=4")
    check_diagnosis(project, output, "uniform_groups", "task.reward")
    # The learner skips these samples, and the entropy is measured all the same.
    assert all(2 < entropy < 6 for entropy in project.column("metrics", "entropy"))
    output = project.resume(rewards("always"), "train.steps=7")
    finding = check_diagnosis(project, output, "uniform_groups", "task.reward")
    assert finding.startswith("In the last 3 steps") and finding.endswith("The mean reward is 1.")


def test_one_reward_that_is_stuck(project):
    output = project.run(
        save_model(project, 1),
        *SIZES,
        rewards("short", "never", "always", "abstains"),
        "train.steps=10",
    )
    finding = check_diagnosis(project, output, "stuck_reward", "task.reward")
    assert "'abstains' has scored no sample, and 'never' is stuck at 0." in finding
    assert "always" not in finding


def test_entropy_that_collapses(project):
    settings = [*SIZES, rewards("noise"), "train.steps=30", "train.lr=0.3"]
    output = project.run(save_model(project, 1), *settings)
    check_diagnosis(project, output, "entropy_collapse", "train.lr, which is 0.3")


def test_a_logprob_gap_that_grows(project):
    settings = [
        *SIZES,
        rewards("noise"),
        "train.steps=12",
        "train.lr=0.01",
        "train.entropy_coef=0.1",
    ]
    settings += ["train.max_staleness=8", "train.reproducible=true"]
    output = project.run(save_model(project, 1), *settings)
    check_diagnosis(project, output, "logprob_gap", "train.max_staleness, which is 8")


def test_a_held_out_reward_that_falls(project):
    held_out = [{"prompt": f"say {i}", "answer": -1} for i in range(32)]
    (project.folder / "test.jsonl").write_text("\n".join(map(json.dumps, held_out)))
    settings = [*SIZES, rewards("unlike_held_out"), "train.steps=12", "train.lr=0.01"]
    settings += ["task.eval_data=test.jsonl", "eval.every=4", "eval.samples=4"]
    output = project.run(save_model(project, 1), *settings)
    finding = check_diagnosis(project, output, "held_out_falling", "train.lr")
    assert "although the training reward is above its start" in finding


def test_a_held_out_loss_that_rises(project):
    project.use_sft([{"prompt": "say", "completion": " aaaa"}] * 4)
    (project.folder / "test.jsonl").write_text('{"prompt": "say", "completion": " zyxwvutsrq"}')
    output = project.run("task.eval_data=test.jsonl", "train.steps=10", "train.lr=0.01")
    check_diagnosis(project, output, "held_out_falling", "train.steps")
    assert "eval_loss" in project.sluice("list")


@pytest.mark.parametrize(
    ("end_bias", "settings"),
    [
        pytest.param(
            0.3, [rewards("ends", "always"), "train.lr=0.003"], id="cut off until it has learned"
        ),
        pytest.param(
            1,
            [
                rewards("vowels", "ends"),
                "train.lr=0.003",
                "train.max_staleness=1",
                "train.reproducible=true",
            ],
            id="stale samples, and a reward that reaches its top",
        ),
    ],
)
def test_a_healthy_trial_gets_none(project, end_bias, settings):
    evaluation = ["task.eval_data=data.jsonl", "eval.every=10", "eval.samples=4"]
    output = project.run(
        save_model(project, end_bias), *SIZES, *settings, *evaluation, "train.steps=60"
    )
    reward = project.column("metrics", "reward")
    assert reward[-1] > reward[0] + 0.4
    assert "diagnosis" not in output + project.sluice("status", "e/t")


def test_the_quickstart_gets_none(project):
    output = project.run_quickstart("eval.every=50")
    assert project.status()["eval_reward"] > 0.9
    assert "diagnosis" not in output
    assert project.status()["diagnoses"] == []

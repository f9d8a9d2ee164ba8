"""What helps to debug a reward: stored samples, `check --completion`, and `eval` of a config."""

import json
import re
from statistics import fmean, stdev

import pytest

import tiny
from harness import ENDLESS, wait_until

REWARDS = """
    def length(completions, log_extra, **_):
        log_extra("first", [text[:1] for text in completions])
        log_extra("misfit", [1])
        return [len(text) for text in completions]

    def verl(solution_str, ground_truth, **_):
        if ground_truth == 13:
            raise ValueError("unlucky")
        return {"score": float("a" in solution_str), "pred": solution_str[::-1]}
"""
BOTH = 'task.reward=[rewards.py:length, {function: "rewards.py:verl", weight: 10}]'


def samples(project, *flags):
    return json.loads(project.sluice("samples", "e/t", "--json", *flags))


def test_a_sample_has_all_that_explains_its_reward(project):
    project.write_reward(REWARDS)
    settings = ["sampling.group_size=8", "sampling.max_new_tokens=40", "sampling.stop=[a, e, i]"]
    project.run(
        BOTH,
        *settings,
        "task.eval_data=data.jsonl",
        "task.shuffle=false",
        "train.groups_per_step=2",
    )
    group = samples(project)
    assert (
        group == project.rows("samples")[8:]
        and samples(project, "--step=1") == project.rows("samples")[:8]
    )
    totals = [row["reward"] for row in group]
    for row in group:
        text = row["completion"]
        assert row["rewards"] == {"length": len(text), "verl": "a" in text}
        assert row["reward"] == len(text) + 10 * ("a" in text)
        assert row["advantage"] == pytest.approx(
            (row["reward"] - fmean(totals)) / stdev(totals), abs=1e-5
        )
        assert row["answer"] == row["prompt"]
        misfit = "log_extra got 1 values for 8 samples"
        assert row["extra"] == {"first": text[:1], "misfit": misfit, "pred": text[::-1]}
    reasons = {(row["finish_reason"], row["tokens"] == 40) for row in project.rows("samples")}
    assert {("length", True), ("stop_string", False)} <= reasons

    table = project.sluice("samples", "e/t")
    assert re.search(
        r"sample +reward +advantage +rewards/length +rewards/verl +finish_reason", table
    )
    assert "\x1b" not in table

    held_out = samples(project, "--eval")
    assert [(row["step"], row["prompt"]) for row in held_out] == [(2, row) for row in range(16)]
    assert held_out[13]["reward"] is None and "ValueError: unlucky" in held_out[13]["error"]
    scores = [row["reward"] for row in held_out if row["reward"] is not None]
    assert fmean(scores) == pytest.approx(project.rows("eval")[-1]["reward"])
    assert stdev(scores) == pytest.approx(project.rows("eval")[-1]["reward_std"])
    assert re.search(rf"eval_reward\ne/t .* {fmean(scores):.3f}\n", project.sluice("list"))
    assert "completions of steps 0, 2" in project.sluice(
        "samples", "e/t", "--eval", "--step=1", status=2
    )
    assert "steps 1 to 2" in project.sluice("samples", "e/t", "--step=3", status=2)
    assert "expected a step or last" in project.sluice("samples", "e/t", "--step=best", status=2)
    assert "kl" not in project.rows("metrics")[0]


def test_an_evaluation_that_is_done_again_leaves_each_completion_once(project):
    project.write_reward("""
        import pathlib, time

        def reward(completions, answer, trainer_state, **_):
            while len(completions) == 1 and answer == [15] and not pathlib.Path("go").exists():
                time.sleep(0.01)
            return [len(text) for text in completions]
    """)
    launcher = project.start(ENDLESS, "task.eval_data=data.jsonl")
    partial = project.trial / "eval_samples" / "step-0.jsonl"
    wait_until(lambda: partial.exists() and partial.read_text().count("\n") == 15)
    assert "no held-out completions" in project.sluice("samples", "e/t", "--eval", status=2)
    project.actor("manager").kill()
    wait_until(lambda: "Replacing manager" in project.log("supervisor"))
    (project.folder / "go").touch()
    project.train_on()
    project.stop(launcher)
    assert [row["prompt"] for row in samples(project, "--eval", "--step=0")] == list(range(16))


def test_check_scores_a_text_with_each_reward(project):
    project.write_reward(REWARDS)
    output = project.check(
        BOTH, "--completion", "a <b>\n", "--row=5", "sampling.stop=<", "sampling.max_new_tokens=5"
    )
    assert "has 6 tokens, and a sample is cut off at 5" in output and "at its first '<'" in output
    assert "reward  16.0 with the completion 'a <b>\\n' for row 5 of data.jsonl" in output
    for line in [
        'prompt +"say 5"',
        "answer +5",
        "rewards/length +6.0",
        "rewards/verl +1.0",
        'extra/first +"a"',
    ]:
        assert re.search(f"^ +{line}$", output, re.MULTILINE), line
    assert "has rows 0 to 15" in project.check(BOTH, "--row=16", status=2)


def test_a_config_is_evaluated_without_training(project):
    for part in tiny.model_that_says("7"):
        part.save_pretrained(project.folder / "seven")
    settings = ["model.path=seven", "task.reward=exact", "task.eval_data=data.jsonl"]
    output = project.sluice("eval", project.config, *settings, "--samples=said.jsonl")
    row = json.loads(output.splitlines()[-1])
    assert (row["step"], row["reward"], row["prompts"]) == (0, 1 / 16, 16)
    said = list(map(json.loads, (project.folder / "said.jsonl").read_text().splitlines()))
    assert {(each["completion"], each["finish_reason"]) for each in said} == {("7", "end_token")}
    assert [each["reward"] for each in said] == [float(row == 7) for row in range(16)]
    assert not (project.folder / "runs").exists()
    for words, message in [
        ([], "needs task.eval_data"),
        ([*settings, "sampling.temperature=0.1"], "Set eval.temperature"),
        ([*settings, "--step=3"], "--step is for a trial"),
        ([*settings, "train.lr=0.1"], "train.lr has no part in an evaluation"),
    ]:
        assert message in project.sluice("eval", project.config, *words, status=2)
    assert "cannot open absent.yaml" in project.sluice("eval", "absent.yaml", status=2)

"""Several data sets in one trial."""

import json
from collections import Counter

import pytest

from harness import ENDLESS

MIX = (
    "task.data=[{path: data.jsonl, weight: 1}, {path: code.csv, weight: 3, name: c,"
    " prompt_field: task, reward: 'rewards.py:for_code'}]"
)


@pytest.fixture
def project(project):
    (project.folder / "code.csv").write_text(
        "task,bonus\n" + "".join(f"do {i},100\n" for i in range(5))
    )
    project.write_reward(
        """
        def reward(completions, answer, **_): return [len(each) / 100 for each in completions]
        def for_code(prompts, completions, bonus, **_):
            assert prompts[0].startswith("do ")
            return [extra + len(each) / 100 for each, extra in zip(completions, bonus)]
        """
    )
    return project


def test_each_row_of_a_sources_epoch_ends_once_through_kills_and_a_resume(project):
    launcher = project.start(MIX, ENDLESS, "train.max_staleness=1", "checkpoint.every=2")
    for name in ("rollout-0", "manager"):
        project.train_on(10)
        project.actor(name).kill()
    project.train_on(10)
    project.stop(launcher)
    assert "its weights too" in project.resume(MIX.replace("3", "2"), status=2)
    project.resume(f"train.steps={project.checkpoints()[-1] + 2}")
    ledger = project.rows("ledger")
    assert abs(sum(row["source"] == "c" for row in ledger) - 0.75 * len(ledger)) <= 1
    for source, rows in [("data", 16), ("c", 5)]:
        ends = Counter(
            (row["epoch"], row["source_row"]) for row in ledger if row["source"] == source
        )
        assert set(ends.values()) == {1} and (last := max(ends)[0]) > 0
        assert all((epoch, row) in ends for epoch in range(last) for row in range(rows))
    first = project.rows("metrics")[0]
    assert first["data/c/reward"] >= 100 and first.get("data/data/reward", 0) < 1
    assert first["data/c/groups"] + first.get("data/data/groups", 0) == 4


def test_each_held_out_source_has_its_scores_and_the_reward_of_its_name(project):
    held_out = "task.eval_data=[data.jsonl, {path: code.csv, name: c}]"
    assert project.check(MIX, held_out).count("for row 0 of code.csv") == 2
    assert "  data/c 100." in project.run(MIX, held_out)
    for row in (
        project.rows("eval")[-1],
        json.loads(project.sluice("eval", "e/t").splitlines()[-1]),
    ):
        assert (row["data/data/prompts"], row["data/c/prompts"], row["prompts"]) == (16, 5, 21)
        assert (row["data/data/pass@1"], row["data/c/pass@1"]) == (0, 1)
        assert row["reward"] == pytest.approx(
            (16 * row["data/data/reward"] + 5 * row["data/c/reward"]) / 21
        )


def test_a_lone_held_out_source_has_the_reward_of_its_name(project):
    reward = "{path: code.csv, prompt_field: task, reward: 'rewards.py:for_code'}"
    project.run(f"task.data=[data.jsonl, {reward}]", "task.eval_data=code.csv", "train.steps=1")
    assert min(project.column("eval", "reward")) >= 100


def test_sft_mixes_forms_and_without_weights_each_row_weighs_the_same(project):
    messages = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]
    project.use_sft([{"messages": messages}] * 3)
    project.run(
        "task.data=[data.jsonl, {path: code.csv, prompt_field: task, completion_field: bonus}]"
    )
    assert sorted(project.column("ledger", "prompt")) == list(range(8))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["task.data=[data.jsonl, data.jsonl]"], "two data sets are called 'data'"),
        (["task.data=[{path: data.jsonl, weight: 1}, code.csv]"], "a weight to every data set"),
        (["task.data=[{path: data.jsonl, wieght: 1}]"], "wieght: a data set has only path"),
        (["task.data=[{path: data.jsonl, weight: 0}]"], "weight: expected"),
        (["task.data=[data.jsonl, code.csv]"], "code.csv"),
        ([MIX, "task.eval_data=code.csv"], "which reward scores 'code' is not clear"),
        ([MIX, "task.reward=null"], "give 'data' a reward of its own"),
    ],
)
def test_mistakes_are_named(project, settings, message):
    assert message in project.check(*settings, status=2)

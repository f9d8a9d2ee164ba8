"""Held-out prompts, during a run and by `sluice eval`."""

import json
import signal
from math import comb
from statistics import fmean

import pytest
import torch
import transformers

from harness import DEADLINE, wait_until

HELD_OUT = [{"prompt": f"held {i}", "answer": -1 - i} for i in range(6)]
# It logs the held-out groups, and waits with them while a file says so.
REWARD = """
import json, os, time
def reward(completion_ids, answer, trainer_state, **_):
    rewards = [sum(ids) % 3 for ids in completion_ids]
    if answer[0] < 0:
        while os.path.exists(f"hold-{trainer_state.global_step}"):
            time.sleep(0.01)
        with open("held.jsonl", "a") as file:
            row = [trainer_state.global_step, -1 - answer[0], completion_ids, rewards]
            file.write(json.dumps(row) + "\\n")
        rewards = [r + BONUS.get(trainer_state.global_step, 0) for r in rewards]
    return rewards
BONUS = {}
"""
EVAL = "task.eval_data=held_out.jsonl"


@pytest.fixture(autouse=True)
def held_out(project):
    (project.folder / "held_out.jsonl").write_text("\n".join(map(json.dumps, HELD_OUT)))
    project.write_reward(REWARD)


def groups_of(project, version):
    rows = map(json.loads, (project.folder / "held.jsonl").read_text().splitlines())
    return {row: (ids, rewards) for seen, row, ids, rewards in rows if seen == version}


def evaluate(project, *arguments):
    return json.loads(project.sluice("eval", "e/t", *arguments).splitlines()[-1])


def test_each_evaluation_is_greedy_decoding_of_one_version(project, tiny_model):
    settings = ["train.steps=5", "train.max_staleness=2", "train.lr=0.02", "generation.count=2"]
    output = project.run(EVAL, *settings, "eval.every=2", "checkpoint.keep=9")
    project.check_history(16)
    assert project.column("eval", "step") == [0, 2, 4, 5]
    assert "eval 4  reward" in output
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model)
    for row in project.rows("eval"):
        folder = project.folder / str(row["step"]) if row["step"] else tiny_model
        if row["step"]:
            project.sluice("export", "e/t", folder, f"--step={row['step']}")
        model = transformers.AutoModelForCausalLM.from_pretrained(folder)
        groups = groups_of(project, row["step"])
        for index, data in enumerate(HELD_OUT):
            chat = [{"role": "user", "content": data["prompt"]}]
            prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True).input_ids
            expected = model.generate(torch.tensor([prompt]), max_new_tokens=6, do_sample=False)
            assert groups[index][0] == expected[:, len(prompt) :].tolist()
        assert row["reward"] == pytest.approx(fmean(rewards[0] for _, rewards in groups.values()))
    assert groups_of(project, 0) != groups_of(project, 5)

    for row in project.rows("eval")[:2]:
        again = evaluate(project, f"--step={row['step']}")
        assert again | {"seconds": 0} == pytest.approx(row | {"seconds": 0})
    assert project.column("eval", "step") == [0, 2, 4, 5]


def test_evaluating_changes_nothing_that_is_trained(project):
    project.run("train.steps=3")
    expected = project.column("metrics", "reward")
    project.trial.rename(project.trial.with_name("plain"))
    project.run("train.steps=3", EVAL, "eval.every=1", "eval.samples=3")
    # The mean's last bit depends on the order in which the groups arrive.
    assert project.column("metrics", "reward") == pytest.approx(expected, abs=1e-12)


def test_sluice_eval_gives_pass_at_k_for_a_trial_that_never_evaluated(project):
    project.run("model.lora_rank=2")
    assert "needs task.eval_data" in project.sluice("eval", "e/t", status=2)
    assert "has no part in" in project.sluice("eval", "e/t", "task.data=held_out.jsonl", status=2)
    assert "no checkpoint has been evaluated" in project.sluice(
        "eval", "e/t", EVAL, "--step=best", status=2
    )
    row = evaluate(project, EVAL, "eval.samples=5", "eval.pass_reward=2")
    passed = [rewards.count(2) for _, rewards in groups_of(project, 2).values()]
    assert (row["step"], row["prompts"], len(passed)) == (2, 6, 6)
    for k in (1, 2, 4, 5):
        assert row[f"pass@{k}"] == pytest.approx(
            fmean(1 - comb(5 - n, k) / comb(5, k) for n in passed)
        )
    assert not (project.trial / "eval.jsonl").exists()
    assert not project.processes()


def test_the_best_checkpoint_stays_beside_the_newest(project):
    project.write_reward(REWARD + "BONUS = {0: 30, 2: 20, 3: 10}")
    project.run(
        EVAL, "train.steps=6", "eval.every=1", "checkpoint.keep=1", "checkpoint.keep_best=2"
    )
    assert project.checkpoints() == [2, 3, 6]
    assert "model of step 2" in project.sluice("export", "e/t", "best", "--step=best")
    project.resume("train.steps=7", "checkpoint.keep_best=1")
    assert project.checkpoints() == [2, 7]
    project.resume("--step=2", "train.steps=3")
    assert project.column("eval", "step") == [0, 1, 2, 3]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_trial_is_not_finished_before_its_last_evaluation(project, how):
    (project.folder / "hold-2").touch()
    launcher = project.start(EVAL)
    wait_until(lambda: project.checkpoints() == [2])
    wait_until(lambda: "the evaluation, with 6 to go" in project.status()["waiting_for"])
    launcher.send_signal(how)
    assert launcher.wait(timeout=DEADLINE) == (75 if how == signal.SIGTERM else -how)
    project.kill_all()
    (project.folder / "hold-2").unlink()
    project.resume()
    assert project.column("eval", "step") == [0, 2]


def test_a_mean_over_few_samples_does_not_make_a_checkpoint_the_best(project):
    project.write_reward("""
        def reward(answer, trainer_state, **_):
            if answer[0] < 0 and trainer_state.global_step == 2:
                return [9 if answer[0] == -1 else None]
            return [1 for _ in answer]
    """)
    project.run(EVAL, "eval.every=1", "train.steps=3", "checkpoint.keep=1")
    assert project.column("eval", "reward") == [1, 1, 9, 1]
    assert project.checkpoints() == [1, 3]


def test_a_failed_sample_has_not_passed_and_cannot_make_a_checkpoint_the_best(project):
    """Step 1 fails on one row of 20 and passes the rest. Step 2 half solves that row."""
    rows = [{"prompt": f"held {i}", "answer": -1 - i} for i in range(20)]
    (project.folder / "held_out.jsonl").write_text("\n".join(map(json.dumps, rows)))
    project.write_reward("""
        def reward(answer, trainer_state, **_):
            step = trainer_state.global_step
            return [(1 if a != -1 else 0.5 / (step - 1) if step < 3 else 0) for a in answer]
    """)
    project.run(EVAL, "eval.every=1", "train.steps=3", "checkpoint.keep=1")
    row = project.rows("eval")[1]
    assert (row["reward"], row["failed_samples"], row["pass@1"]) == (1, 1, pytest.approx(0.95))
    assert project.checkpoints() == [2, 3]


def test_among_several_rewards_a_pass_is_judged_by_the_named_one_or_not_shown(project):
    project.write_reward("def well_formed(completions, **_): return [1] * len(completions)")
    output = project.run(EVAL, "task.reward=[exact, rewards.py:well_formed]")
    assert "eval 2  reward 1.000  exact 0.000  well_formed 1.000\n" in output
    assert not any("pass@1" in row for row in project.rows("eval"))
    assert evaluate(project, "eval.pass_by=exact")["pass@1"] == 0
    assert evaluate(project, "eval.pass_by=well_formed")["pass@1"] == 1
    refusal = project.sluice("eval", "e/t", "eval.pass_by=right", status=2)
    assert "expected one of exact, well_formed" in refusal


def test_a_target_that_was_reached_holds_across_a_stop(project):
    (project.folder / "hold-1").touch()
    launcher = project.start(EVAL, "train.steps=9", "train.stop_at_reward=0")
    wait_until(lambda: project.checkpoints() == [1])
    project.stop(launcher)
    (project.folder / "hold-1").unlink()
    project.resume()
    project.resume("train.stop_at_reward=-1")
    assert project.column("metrics", "step") == [1]
    assert project.column("eval", "step") == [0, 1]


def test_a_held_out_sample_that_fails_is_counted_and_is_no_zero(project):
    project.write_reward("""
        def reward(answer, **_):
            return [None if answer[0] == -1 else 5 for _ in answer]
        def keep(answer, **_): return answer[0] >= 0
    """)
    assert "held-out row 0" in project.run(EVAL, "task.filter=rewards.py:keep")
    assert [(row["reward"], row["failed_samples"]) for row in project.rows("eval")] == [(5, 1)] * 2
    assert set(project.column("ledger", "outcome")) == {"trained"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["eval.every=1"], "an evaluation needs task.eval_data"),
        (["task.eval_data=absent.jsonl"], "task.eval_data: there is no file"),
        ([EVAL, "eval.samples=2", "eval.temperature=0"], "would all be the same"),
        (["task.eval_data=long.jsonl"], "long.jsonl: 1 of 1 prompts are over"),
        (["task.eval_data=bare.jsonl"], "missing a required argument: 'answer'"),
    ],
)
def test_a_mistake_is_found_before_the_run(project, settings, message):
    (project.folder / "long.jsonl").write_text(json.dumps({"prompt": "x" * 300, "answer": 1}))
    (project.folder / "bare.jsonl").write_text(json.dumps({"prompt": "x"}))
    assert message in project.check(*settings, status=2)


def scoring(scores):
    """A reward that gives held-out samples the score of their step."""
    return f"""
        def reward(completion_ids, answer, trainer_state, **_):
            score = {scores}[trainer_state.global_step]
            return [score if answer[0] < 0 else sum(ids) % 3 for ids in completion_ids]
    """


@pytest.mark.parametrize("change", ["code", "weight", "data"])
def test_checkpoints_are_ranked_by_the_present_reward_and_held_out_data(project, change):
    scores = [10, 11, 10, 0, 1, 0, 0, 0]
    project.write_reward(scoring(scores))
    project.run(EVAL, "eval.every=1", "checkpoint.keep=1")
    overrides = []
    if change == "code":
        project.write_reward(scoring([*scores, 0]))
    elif change == "weight":
        overrides = ["task.reward={function: rewards.py:reward, weight: 2}"]
    else:
        (project.folder / "held_out.jsonl").write_text(json.dumps(HELD_OUT[0]))
    project.resume("train.steps=5", *overrides)
    project.resume("train.steps=6", "eval.every=2")
    output = project.sluice("export", "e/t", "best", "--step=best")
    assert "model of step 4 is" in output
    assert "step 1 scored 11 before a change" in output
    assert project.checkpoints() == [1, 4, 6]  # Nothing says that step 1 is worse than step 4.
    assert [row.get("revision") for row in project.rows("eval")] == [None] * 3 + [1] * 4
    if change == "weight":
        project.resume("train.steps=7", "task.reward=rewards.py:reward")
        assert "model of step 1 is" in project.sluice("export", "e/t", "again", "--step=best")


def test_the_best_checkpoint_comes_with_a_word_if_the_start_was_better(project):
    project.write_reward(scoring([0.56, 0.45, 0.33, 0.6]))
    project.run(EVAL, "eval.every=1")
    output = project.sluice("export", "e/t", "first", "--step=best")
    assert "the starting model was better" in output
    assert "was 0.56, and that of step 1 is 0.45" in output
    project.resume("train.steps=3")
    assert "better" not in project.sluice("export", "e/t", "second", "--step=best")


def test_an_adapter_in_bfloat16_gives_the_runs_own_completions(project):
    rows = [{"prompt": f"held {i}", "answer": -1 - i} for i in range(64)]
    (project.folder / "held_out.jsonl").write_text("\n".join(map(json.dumps, rows)))
    project.run(EVAL, "model.lora_rank=4", "model.dtype=bfloat16", "sampling.max_new_tokens=24")
    in_the_run, at_the_start = groups_of(project, 2), groups_of(project, 0)
    assert in_the_run != at_the_start
    (project.folder / "held.jsonl").unlink()
    assert evaluate(project)["step"] == 2
    assert groups_of(project, 2) == in_the_run

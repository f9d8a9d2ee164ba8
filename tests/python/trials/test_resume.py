"""Stopping a trial, and going on with it."""

import json
import re
import shutil

import pytest
import torch
from safetensors.torch import load_file

from harness import DEADLINE, ENDLESS, ON_GPU, ROOT, wait_until

# Waits in the given step for as long as the file "hold" exists.
HOLDING_REWARD = """
import os, time
def reward(completions, completion_ids, answer, trainer_state, **_):
    while os.path.exists("hold") and {condition}:
        time.sleep(0.01)
    return [float(sum(ids) % 5) for ids in completion_ids]
"""


def hold(project, condition):
    project.write_reward(HOLDING_REWARD.format(condition=condition))
    (project.folder / "hold").touch()
    return (project.folder / "hold").unlink


def stored_files(project):
    files = (path for path in project.trial.rglob("*") if path.is_file() and path.name != "lock")
    return {path: path.read_bytes() for path in files}


@pytest.mark.parametrize("staleness", [0, 2])
@pytest.mark.parametrize(
    "transport", ["cuda_ipc", "nccl"] if ON_GPU else ["shared_memory", "stream", "zeromq"]
)
def test_resumed_at_step_3_version_3_is_served_first(project, staleness, transport):
    project.run_quickstart(
        "train.steps=3", f"train.max_staleness={staleness}", f"generation.transport={transport}"
    )
    (project.trial / "logs" / "generation-0.log").unlink()
    assert "changed train.steps from 3 to 4" in project.resume("train.steps=4")
    assert re.findall(r"serving version (\d+)", project.log("generation-0"))[0] == "3"
    assert {row["min_version"] for row in project.rows("ledger") if row["step"] == 4} == {3}
    project.check_history(100)


def test_a_slow_prompt_survives_a_kill_after_the_step_2_checkpoint(project):
    release = hold(project, "answer[0] == 0")
    shape = ["train.groups_per_step=2", "train.max_staleness=2", "train.steps=8"]
    launcher = project.start(*shape, "task.shuffle=false", "checkpoint.every=2")
    wait_until(lambda: project.checkpoints() == [2])
    project.kill_all()
    launcher.wait(timeout=DEADLINE)
    assert 0 not in project.column("ledger", "prompt")
    release()
    project.resume()
    assert sorted(project.column("ledger", "prompt")) == list(range(16))
    project.check_history(16)


@pytest.mark.parametrize("kl_coef", [0, 0.1])
def test_10_steps_equal_5_and_5(project, kl_coef):
    def outcome():
        ledger = sorted(
            (row["step"], row["epoch"], row["prompt"]) for row in project.rows("ledger")
        )
        columns = [project.column("metrics", key) for key in ("lr", "tokens")]
        groups = sorted((project.folder / "sampled").read_text().splitlines())
        (project.folder / "sampled").unlink()
        return (ledger, columns, set(groups)), load_file(project.trial / "model/model.safetensors")

    release = hold(project, "trainer_state.global_step == 5")
    with (project.folder / "rewards.py").open("a") as file:
        file.write(
            "def recorded(completion_ids, answer, **rest):\n"
            "    open('sampled', 'a').write(f'{answer} {completion_ids}\\n')\n"
            "    return reward(completion_ids=completion_ids, answer=answer, **rest)\n"
        )
    overrides = ["train.steps=10", "train.schedule=cosine", f"train.kl_coef={kl_coef}"]
    overrides += ["task.reward=rewards.py:recorded"]
    # One group at a time, so that timing has no say in the order of any sum.
    overrides += ["rollout.max_concurrent=1", "learner.micro_batch_tokens=16"]
    launcher = project.start(*overrides)
    wait_until(lambda: len(project.rows("metrics")) == 5)
    project.stop(launcher)
    assert project.checkpoints() == [5]
    release()
    project.resume()
    history, weights = outcome()

    shutil.rmtree(project.trial)
    project.run(*overrides)
    straight_history, straight_weights = outcome()
    assert history == straight_history
    torch.testing.assert_close(weights, straight_weights, rtol=0, atol=0)


def test_run_with_resume_starts_goes_on_and_then_does_nothing(project):
    launcher = project.start_quickstart("--resume", ENDLESS)
    project.train_on()
    launcher.terminate()
    assert "sluice resume e/t" in project.finish(launcher, status=75)
    same = ["--resume", f"train.steps={project.checkpoints()[-1] + 2}", "generation.count=2"]
    assert "Going on from the checkpoint" in project.run_quickstart(*same)
    project.check_history(100)
    files = stored_files(project)
    assert "has finished" in project.run_quickstart(*same)
    assert "has finished" in project.resume()
    assert stored_files(project) == files


def test_a_change_that_would_corrupt_the_trial_is_refused_by_key(project):
    project.run()
    files = stored_files(project)
    for change in (
        "seed=2",
        "train.groups_per_step=2",
        "sampling.temperature=2",
        "task.chat=false",
    ):
        key = change.partition("=")[0]
        assert f"{key} cannot change" in project.resume("train.steps=3", change, status=2)
        assert f"{key} cannot change" in project.run("--resume", "train.steps=3", change, status=2)
    both = project.resume("seed=2", "task.chat=false", status=2)
    assert both.count("cannot change") == 2
    assert stored_files(project) == files

    config = project.trial / "config.yaml"
    config.write_text(config.read_text().replace("seed: 1", "seed: 2"))
    assert "seed cannot change" in project.resume("train.steps=3", status=2)


def test_changed_data_is_noticed_and_moved_data_is_not(project):
    project.run()
    data = project.folder / "data.jsonl"
    moved = project.folder / "moved.jsonl"
    moved.write_bytes(data.read_bytes().replace(b"\n", b"\r\n"))
    data.write_text(data.read_text().replace("say 3", "say 4"))
    assert "are not those that the trial started with" in project.resume("train.steps=3", status=2)
    project.finish_history(16, "task.data=moved.jsonl")


def test_a_trial_of_format_1_resumes(project):
    """The fixture is never written again: it is what users have on their disks."""
    shutil.copytree(ROOT / "tests" / "fixtures" / "format-1", project.trial)
    manifest = json.loads((project.trial / "checkpoints/step-3/checkpoint.json").read_text())
    unfinished = {(entry["epoch"], entry["prompt"]) for entry in manifest["data"]["unfinished"]}
    kept = project.rows("ledger")[: manifest["rows"]["ledger"]]
    assert unfinished
    assert len(kept) < len(project.rows("ledger"))
    stored = load_file(project.trial / "checkpoints/step-3/model.safetensors")

    project.resume("train.steps=6", "train.lr=0")
    project.check_history(100)
    ledger = project.rows("ledger")
    assert ledger[: len(kept)] == kept
    assert unfinished <= {(row["epoch"], row["prompt"]) for row in ledger}
    final = load_file(project.trial / "model" / "model.safetensors")
    torch.testing.assert_close(final, stored, rtol=0, atol=0)


def test_a_later_format_is_refused(project):
    project.run_quickstart("train.steps=1")
    (project.trial / "format.json").write_text('{"format": 2}')
    assert "is of format 2" in project.resume("train.steps=2", status=2)


@pytest.mark.parametrize("key", ["recovery", "steps"])
def test_a_state_with_an_impossible_number_is_named(project, key):
    shutil.copytree(ROOT / "tests" / "fixtures" / "format-1", project.trial)
    file = project.trial / "state.json"
    state = json.loads(file.read_text())
    for number in (-1, 1.5, 1e99, 2**63 - 1):
        file.write_text(json.dumps(state | {key: number}))
        assert f"state.json is damaged: '{key}' is not a whole number" in project.resume(status=2)

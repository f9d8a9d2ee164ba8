"""Saves that are cut short, and checkpoints that are damaged afterwards."""

import re
import shutil

import pytest

from harness import DEADLINE, ENDLESS, Project, wait_until

STAGES = [
    "mkdir /partial-1$",
    "write /model.safetensors$",
    "write /second_moment.safetensors$",
    "fsync /first_moment.safetensors$",
    "write /ledger.jsonl$",
    "fsync /ledger.jsonl$",
    "write /checkpoint.json$",
    "write /checksums.txt$",
    "fsync /partial-1$",
    "rename /partial-1$",
    "fsync /checkpoints$",
    "rename /checkpoints/step-",
    "unlinkat /partial-step-",
]


@pytest.fixture(scope="module")
def four_steps(tmp_path_factory, tiny_model):
    project = Project(tmp_path_factory.mktemp("four_steps"), tiny_model)
    project.run_quickstart("train.steps=4", "checkpoint.every=2")
    return project.trial


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("fault", ["stop", "full"], ids=["kill", "full disk"])
def test_one_whole_checkpoint_remains_wherever_a_save_ends(project, fault, stage):
    trigger = project.plant_fault(f"{fault} {stage}")
    launcher = project.start_quickstart(ENDLESS, "checkpoint.every=1", "checkpoint.keep=1")
    durable = wait_until(project.checkpoints)[0]
    trigger.touch()
    if fault == "stop":
        project.frozen()
        project.kill_all()
        launcher.wait(timeout=DEADLINE)
    else:
        assert "No space left on device" in project.finish(launcher, status=1)

    newest = project.checkpoints()[-1]
    assert newest >= durable
    assert f"Going on from the checkpoint of step {newest}." in project.finish_history(100)
    assert [path.name for path in project.trial.glob("checkpoints/*")] == [f"step-{newest + 2}"]


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-9])


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def make_unreadable(path):
    path.unlink()
    path.mkdir()


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("model.safetensors", cut_short),
        ("second_moment.safetensors", flip_a_bit),
        ("first_moment.safetensors", lambda path: path.unlink()),
        ("checkpoint.json", flip_a_bit),
        ("checksums.txt", lambda path: path.unlink()),
        ("checksums.txt", lambda path: path.write_text("")),
        ("first_moment.safetensors", make_unreadable),
    ],
)
def test_a_damaged_checkpoint_is_named_and_the_one_before_is_used(
    project, four_steps, name, damage
):
    shutil.copytree(four_steps, project.trial)
    damage(project.trial / "checkpoints" / "step-4" / name)
    output = project.resume("train.steps=5")
    assert re.search(f"A checkpoint is damaged: .*/checkpoints/step-4/{name}", output)
    assert "Going on from the checkpoint of step 2. Training had reached step 4." in output
    assert list(project.trial.glob("checkpoints/set-aside-step-4-*"))
    project.check_history(100)


def test_with_no_whole_checkpoint_nothing_is_overwritten(project):
    project.run_quickstart("train.steps=2")
    ledger = project.rows("ledger")
    model = (project.trial / "model" / "model.safetensors").read_bytes()
    cut_short(project.trial / "checkpoints" / "step-2" / "model.safetensors")
    assert "no checkpoint is whole" in project.resume("train.steps=3", status=1)
    assert project.rows("ledger") == ledger
    assert (project.trial / "model" / "model.safetensors").read_bytes() == model


@pytest.mark.parametrize("ending", ["finished", "stopped"])
def test_a_trial_whose_checkpoints_are_gone_starts_over_only_when_told_to(project, ending):
    if ending == "finished":
        project.run_quickstart("train.steps=2")
    else:
        launcher = project.start_quickstart(ENDLESS)
        project.train_on()
        project.stop(launcher)
    shutil.rmtree(project.trial / "checkpoints")
    metrics = project.rows("metrics")
    status = project.status()
    assert (status["version"], status["reward"]) == (len(metrics), metrics[-1]["reward"])
    assert "Its last model is in" in project.sluice("export", "e/t", "new", status=2)
    assert "its checkpoints are gone" in project.resume(ENDLESS, status=2)
    assert "its checkpoints are gone" in project.run_quickstart("--resume", ENDLESS, status=2)
    assert project.rows("metrics") == metrics

    assert "Going on from the start." in project.resume("--step", "0", "train.steps=3")
    project.check_history(100)


def test_a_resume_goes_back_to_the_checkpoint_that_it_is_given(project):
    project.run_quickstart("train.steps=6", "checkpoint.every=2", "checkpoint.keep=3")
    assert "checkpoints: 6, 4, 2" in project.resume("--step", "3", status=2)
    flip_a_bit(project.trial / "checkpoints" / "step-4" / "first_moment.safetensors")
    assert "does not match its checksum" in project.resume("--step", "4", status=2)
    assert project.checkpoints() == [2, 4, 6]

    project.plant_fault("stop fstat sluice-weights").touch()  # As the learner publishes them.
    launcher = project.start_resume("--step", "2")
    project.frozen()
    project.stop(launcher)
    assert project.checkpoints() == [2, 4, 6], "nothing goes before that checkpoint has loaded"

    assert "checkpoint of step 2." in project.resume("--step", "2", "train.steps=3")
    project.check_history(100)
    assert len(list(project.trial.glob("checkpoints/set-aside-step-[46]-*"))) == 2


def test_a_journal_that_has_lost_rows_is_still_cut_at_the_checkpoint(project, four_steps):
    shutil.copytree(four_steps, project.trial)
    for name in ("metrics", "ledger"):
        file = project.trial / f"{name}.jsonl"
        rows = file.read_text().splitlines(keepends=True)
        file.write_text("".join(row for row in rows if not row.startswith('{"step":1,')))
    assert "ledger.jsonl has lost rows" in project.resume("--step", "2")
    assert project.column("metrics", "step") == [2, 3, 4]
    prompts = [(row["epoch"], row["prompt"]) for row in project.rows("ledger")]
    assert len(prompts) == len(set(prompts))


@pytest.mark.parametrize("by_signal", [False, True])
def test_a_stop_that_cannot_checkpoint_says_so(project, by_signal):
    trigger = project.plant_fault("stop write /model.safetensors$")
    launcher = project.start_quickstart(ENDLESS)
    project.train_on()
    trigger.touch()
    stop = launcher.terminate() if by_signal else project.spawn("stop", "e/t")
    project.frozen().kill()
    assert by_signal or stop.wait(timeout=DEADLINE) == 1
    output = project.finish(launcher, status=75 if by_signal else 1)
    assert f"Training had reached step {len(project.rows('metrics'))}." in output
    status = project.status()
    assert "no last checkpoint could be made: learner-0" in status["cause"]
    assert (status["version"], status["reward"]) == (0, None)


def test_checkpoints_by_time_and_only_the_newest_stay(project):
    launcher = project.start_quickstart(ENDLESS, "checkpoint.every=100ms", "checkpoint.keep=3")
    first = wait_until(project.checkpoints)[0]
    wait_until(lambda: first not in project.checkpoints())
    project.stop(launcher)
    assert len(project.checkpoints()) == 3

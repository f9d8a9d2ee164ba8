"""list, status, stop and export."""

import json
import re

import transformers

from harness import DEADLINE, ENDLESS, wait_until


def test_status_shows_a_live_trial_and_stop_ends_it(project):
    launcher = project.start_quickstart(ENDLESS)
    project.train_on()
    project.actor("generation-0").suspend()
    wait_until(lambda: project.status()["held_by"] == "generation-0")
    status = project.status()
    assert status["state"] == "running"
    assert set(status["leases"]) == {"waiting", "scheduled", "queued", "running", "done"}
    roles = {"supervisor", "manager", "rollout", "worker", "generation", "learner"}
    assert {actor["role"] for actor in status["actors"]} == roles
    assert {actor["pid"] for actor in status["actors"]} == {p.pid for p in project.processes()}
    assert re.search(
        r"waiting for +generation-0 to \w+.*, for \d+s", project.sluice("status", "e/t")
    )

    assert "stopped" in project.sluice("stop", "e/t")
    project.finish(launcher)
    status = project.status()
    steps = len(project.rows("metrics"))
    assert (status["state"], status["version"], status["actors"]) == ("stopped", steps, [])
    assert (project.trial / "model" / "model.safetensors").exists()
    assert "is not running" in project.sluice("stop", "e/t")


def test_status_tells_a_frozen_launcher_from_a_killed_one(project):
    launcher = project.start_quickstart(ENDLESS)
    project.train_on()
    [supervisor] = [process for process in project.processes() if process.pid == launcher.pid]
    supervisor.suspend()
    wait_until(lambda: project.status()["waiting_for"] == "the supervisor to answer")
    assert project.status()["state"] == "running"
    launcher.kill()
    launcher.wait(timeout=DEADLINE)
    status = project.status()
    assert (status["state"], status["actors"]) == ("failed", [])
    assert "its launcher was killed" in status["cause"]


def test_list_and_names(project):
    assert "There are no trials" in project.sluice("list")
    project.run_quickstart("train.steps=1")
    project.run_quickstart("train.steps=2", "experiment=other", "trial=first")
    trials = json.loads(project.sluice("list", "--json"))
    assert [(t["name"], t["state"], t["version"]) for t in trials] == [
        ("e/t", "finished", 1),
        ("other/first", "finished", 2),
    ]
    assert "e/t" not in project.sluice("list", "other")
    assert "Did you mean 'other'?" in project.sluice("list", "ohter", status=2)
    for command in ("resume", "status", "stop"):
        assert "Did you mean 'other/first'?" in project.sluice(command, "other/frist", status=2)

    assert "Did you mean" not in project.sluice("status", "nothing/like-it", status=2)

    moved = project.trial.rename(project.folder / "moved")
    assert "Finished" in project.sluice("resume", moved, "train.steps=2")
    (moved / "config.yaml").unlink()
    assert "moved/config.yaml" in project.sluice("resume", moved, status=2)


def test_export_writes_a_checkpoints_model(project):
    project.run("checkpoint.every=1")
    project.sluice("export", "e/t", "last")
    project.sluice("export", "e/t", "first", "--step", "1")
    last, first, final = (
        (folder / "model.safetensors").read_bytes()
        for folder in (project.folder / "last", project.folder / "first", project.trial / "model")
    )
    assert first != last == final
    model = transformers.AutoModelForCausalLM.from_pretrained(project.folder / "first")
    assert len(transformers.AutoTokenizer.from_pretrained(project.folder / "first")) == (
        model.config.vocab_size
    )

    assert "not a new or empty folder" in project.sluice("export", "e/t", "last", status=2)
    assert "checkpoints: 2, 1" in project.sluice("export", "e/t", "new", "--step", "7", status=2)
    (project.trial / "checkpoints" / "step-2" / "model.safetensors").write_bytes(last[:-1])
    assert "does not match its checksum" in project.sluice("export", "e/t", "new", status=1)
    assert not (project.folder / "new").exists()

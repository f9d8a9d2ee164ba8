"""Trials as format 1 stored them. The fixtures are never written again: users have such trials."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file

from harness import ROOT
from seeing import REWARD, rows_seen


def restore(project, trial):
    """The folder was /project. Its text trial trained a LoRA on a bare model that has an adapter
    beside it, and on all 8 rows of a file of which it named 6."""
    shutil.copytree(ROOT / "tests/fixtures/format-1-project", project.folder, dirs_exist_ok=True)
    (project.trial.parent / trial).rename(project.trial)
    for file in (*project.trial.glob("*.json"), project.trial / "config.yaml"):
        file.write_text(file.read_text().replace('"/project', f'"{project.folder}'))


@pytest.mark.parametrize("trial", ["text", "control"])
def test_a_stored_trial_evaluates_exports_and_resumes(project, trial):
    restore(project, trial)
    stored = project.rows("eval")
    for row in (stored[0], stored[-1]):
        output = project.sluice("eval", "e/t", f"--step={row['step']}")
        assert json.loads(output.splitlines()[-1])["reward"] == row["reward"]
    project.sluice("export", "e/t", "last")
    models = (
        folder / "model.safetensors"
        for folder in (project.folder / "last", project.trial / "model")
    )
    torch.testing.assert_close(*map(load_file, models))
    project.sluice("export", "e/t", "best", "--step=best")

    for steps in (4, 6):
        assert "changed the code" not in project.resume(f"train.steps={steps}")
    assert project.column("metrics", "step") == list(range(1, 7))
    assert project.rows("eval")[: len(stored)] == stored
    assert "revision" not in project.rows("eval")[-1]


def test_a_stored_trial_keeps_its_rows_and_gets_them_decoded(project):
    restore(project, "text")
    project.write_reward(REWARD)
    for steps in (5, 8):
        project.run("--resume", "trial=t", f"train.steps={steps}", config="text.yaml")
    project.check_history(8)
    answers = {row["answer"] for row in rows_seen(project) if row["prompt"].startswith("say")}
    assert answers == {i if i % 2 else f"word {i}" for i in range(8)}

"""What is asked of Slurm. Several clusters need an accounting database, so these use a stand-in."""

import json
import os
import re
import sys

import pytest

from harness import ROOT, wait_until

# It keeps each job pending, and prints what sbatch and squeue print when --clusters is given.
TOOL = """
import json, os, sys
tool, words = os.path.basename(sys.argv[0]), sys.argv[1:]
options = dict(word.split("=", 1) for word in words if "=" in word)
with open("calls.jsonl", "a+") as file:
    file.write(json.dumps({"tool": tool, "words": words, **options}) + "\\n")
    file.seek(0)
    jobs = [call for call in map(json.loads, file) if call["tool"] == "sbatch"]
cluster = options.get("--clusters")
if tool == "sbatch":
    print(100 + len(jobs), *[cluster] * bool(cluster), sep=";")
if tool == "squeue":
    print(*[f"CLUSTER: {cluster}"] * bool(cluster))
    for number, job in enumerate(jobs, 101):
        if job.get("--clusters") == cluster:
            print(number, "PENDING", job["--comment"])
"""
SLURM = ["cluster.launcher=slurm", "cluster.listen=127.0.0.1", "cluster.poll=100ms"]


@pytest.fixture
def project(project):
    (folder := project.folder / "bin").mkdir()
    for name in ("sbatch", "squeue", "scancel"):
        (folder / name).write_text(f"#!{sys.executable}{TOOL}")
        (folder / name).chmod(0o755)
    project.environment["PATH"] = f"{folder}:{os.environ['PATH']}"
    (project.folder / "calls.jsonl").touch()
    return project


def calls(project, tool):
    lines = (project.folder / "calls.jsonl").read_text().split("\n")[:-1]
    return [call for call in map(json.loads, lines) if call["tool"] == tool]


def test_a_job_is_watched_and_cancelled_on_its_own_cluster(project):
    launcher = project.start_quickstart(*SLURM, "cluster.slurm_options=[--clusters=other]")
    wait_until(lambda: len(calls(project, "squeue")) > 20)
    project.stop(launcher)
    assert len(calls(project, "sbatch")) == 3
    [cancelled] = calls(project, "scancel")
    assert sorted(cancelled["words"]) == ["--clusters=other", "--quiet", "101", "102", "103"]


def test_jobs_are_sized_by_the_model_once_it_is_said_where_the_gpus_are(project):
    config = json.loads((ROOT / "configs" / "quickstart-model" / "config.json").read_text())
    (project.folder / "m").mkdir()
    large = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16}
    (project.folder / "m" / "config.json").write_text(json.dumps(config | large))
    settings = [*SLURM, "model.path=m"]
    assert "Set learner.gpus=1 and generation.gpus=1" in project.run_quickstart(*settings, status=2)

    launcher = project.start_quickstart(*settings, "learner.gpus=0", "generation.gpus=1")
    wait_until(lambda: len(calls(project, "sbatch")) == 3)
    millions = float(re.search(r"([\d.]+)M parameters", project.stop(launcher))[1])
    jobs = {job["--comment"].partition("-")[0]: job for job in calls(project, "sbatch")}
    assert 16 * millions < int(jobs["learner"]["--mem"].removesuffix("M")) < 50 * millions
    assert jobs["learner"]["--cpus-per-task"] == "4"
    assert jobs["generation"]["--gres"] == "gpu:1"
    assert "--mem" in jobs["generation"]

import shlex

import pytest

from harness import BIN, DEADLINE, ENDLESS, QUICKSTART, Project, wait_until
from slurm_cluster import SlurmCluster

SLURM = ["cluster.launcher=slurm", "cluster.poll=300ms", "cluster.idle_timeout=1s"]
SMALL = [ENDLESS, "train.groups_per_step=4"]


@pytest.fixture
def slurm(tmp_path_factory):
    with SlurmCluster(tmp_path_factory.mktemp("slurm")) as cluster:
        yield cluster


@pytest.fixture
def project(tmp_path, tiny_model, slurm):
    """In a folder whose name a shell and Slurm would both like to expand."""
    folder = tmp_path / "it's 100%j $(touch made) `touch made`;\n#SBATCH --hold"
    folder.mkdir()
    result = Project(folder, tiny_model)
    result.prefix = slurm.prefix
    result.environment |= slurm.environment
    yield result
    result.kill_all()


def jobs(slurm):
    """By the name of their agents: id, Slurm's node, CPUs and generic resources."""
    lines = slurm.run("squeue", "--noheader", "--states=PD,R", "--format=%k|%i|%N|%C|%b").split()
    return {name: rest for name, *rest in (line.split("|") for line in lines)}


def test_slurm_reserves_what_the_actors_need_and_gets_it_all_back(project, slurm):
    needs = ["learner.resources={learner_pool: 2}", "learner.cpus=2"]
    launcher = project.start(ENDLESS, *SLURM, *needs)
    project.train_on()
    [learner] = wait_until(lambda: project.nodes("learner"))
    assert jobs(slurm)[learner][1:] == ["node1", "2", "gres:learner_pool:2"]
    assert len(jobs(slurm)) == 3
    assert "Joined e/t" in project.log(f"agent-{learner}")

    project.scale(rollout=3)
    # A job that turns out not to be needed is queued until the autoscaler's next round.
    wait_until(lambda: {job[1] for job in jobs(slurm).values()} == {"node0", "node1"})
    project.scale(rollout=1)
    wait_until(lambda: len(jobs(slurm)) == 3)

    slurm.run("scancel", "--batch", "--signal=USR1", jobs(slurm)[learner][0])
    wait_until(lambda: project.nodes("learner") not in (None, [learner]))
    project.train_on()
    project.sluice("stop", "e/t")
    assert not jobs(slurm)
    wait_until(lambda: not project.processes())
    assert "Training had reached" not in project.finish(launcher)
    project.finish_history(16, "cluster.launcher=local", "learner.resources={}")
    assert not list(project.folder.parent.rglob("made"))


def test_a_time_limit_warning_checkpoints_and_the_requeued_job_resumes(project, slurm):
    command = [BIN / "sluice", "run", QUICKSTART, "experiment=e", "trial=t", "--resume", *SMALL]
    script = f"#!/bin/sh\nexec {shlex.join(map(str, [*command, *SLURM]))}\n"
    submit = ["sbatch", "--parsable", "--requeue", "--signal=B:USR1@120", "--output=/dev/null"]
    job = slurm.run(*submit, input=script, env=project.environment).strip()
    project.train_on()
    first_nodes = set(project.hosts())

    slurm.run("scontrol", "update", f"JobId={job}", "TimeLimit=2")
    wait_until(lambda: "Restarts=1" in slurm.run("scontrol", "show", "job", job))
    slurm.run("scontrol", "update", f"JobId={job}", "TimeLimit=UNLIMITED")
    assert "Stopped by a signal" in project.log("supervisor")
    [step] = project.checkpoints()
    wait_until(lambda: f"Going on from the checkpoint of step {step}." in project.log("supervisor"))
    project.train_on()
    assert len(first_nodes & set(project.hosts())) == 1
    assert "Training had reached" not in project.log("supervisor")
    project.sluice("stop", "e/t")
    wait_until(lambda: not jobs(slurm))


def test_a_resume_cancels_the_jobs_that_a_killed_launcher_left(project, slurm):
    launcher = project.start_quickstart(*SMALL, *SLURM, "cluster.slurm_options=[--hold]")
    wait_until(lambda: len(jobs(slurm)) == 3 and "is queued" in project.status()["waiting_for"])
    left = set(jobs(slurm))
    launcher.kill()
    launcher.wait(timeout=DEADLINE)
    launcher = project.start_resume("cluster.slurm_options=[]")
    project.train_on()
    assert not left & set(jobs(slurm))
    project.sluice("stop", "e/t")
    assert launcher.wait(timeout=DEADLINE) == 0


def test_a_cluster_too_small_for_all_gives_the_learner_its_node_first(project, slurm):
    needs = [
        "learner.cpus=2",
        "rollout.count=8",
        "deadlines.heartbeat=3s",
    ]
    launcher = project.start_quickstart(*SMALL, *SLURM, *needs)
    project.train_on()
    wait_until(lambda: len(project.hosts()) == 8)
    [server], [learner] = project.nodes("generation"), project.nodes("learner")
    hosts = project.hosts().items()
    sized = {name for name, host in hosts if host["type"] and "memory" in host["resources"]}
    assert sized == {server, learner}
    slurm.run("scancel", jobs(slurm)[learner][0])  # The queued rollout actors take its place.
    wait_until(lambda: project.nodes("learner") not in (None, [learner]))
    project.train_on()
    project.sluice("stop", "e/t")
    assert launcher.wait(timeout=DEADLINE) == 0


def test_what_slurm_refuses_ends_the_trial_with_its_words(project, slurm):
    launcher = project.start_quickstart(*SLURM, "learner.resources={unheard_of: 1}")
    output, _ = launcher.communicate(timeout=DEADLINE)
    assert launcher.returncode == 1
    assert "Invalid generic resource" in output
    assert not jobs(slurm)

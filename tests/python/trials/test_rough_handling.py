"""Nothing is lost, and each cause is named, however a running trial or its host is treated."""

import os
import re
import shutil
import signal
import urllib.request

import pytest
import yaml

from harness import ENDLESS, wait_until

LATIN_1 = os.fsdecode("café".encode("latin-1"))


def test_a_stop_while_the_learner_is_replaced_says_what_was_lost(project):
    trigger = project.plant_fault("stop mkdir /logs$")
    launcher = project.start(ENDLESS, "checkpoint.every=1000000")
    project.train_on(5)
    learner = project.actor("learner-0")
    trigger.touch()  # The launcher halts as it starts the next learner.
    learner.kill()
    project.frozen()
    (project.trial / "live" / "stop").touch()
    launcher.send_signal(signal.SIGCONT)
    output = project.finish(launcher, status=1)
    assert "no last checkpoint could be made: learner-0 was ended by signal 9" in output
    assert "Training had reached step" in output
    assert project.status()["state"] == "failed"


def test_a_trial_goes_on_without_its_logs(project):
    launcher = project.start(ENDLESS)
    project.train_on()
    for actor in ("generation-0", "learner-0", "rollout-0"):
        shutil.rmtree(project.trial / "logs")
        project.actor(actor).kill()
        wait_until(lambda: "has started" in project.log(actor))  # noqa: B023
        project.train_on()
    project.stop(launcher)
    project.finish_history(16)


def test_an_error_in_the_launcher_saves_the_trial_and_is_recorded(project):
    trigger = project.plant_fault("full fstat generation-0.log")
    launcher = project.start(ENDLESS, "checkpoint.every=1000000")
    project.train_on()
    server = project.actor("generation-0")
    trigger.touch()
    server.kill()
    assert "No space left on device" in project.finish(launcher, status=1)
    assert "No space left on device" in project.status()["cause"]
    assert project.checkpoints() == [len(project.rows("metrics"))]
    assert (project.trial / "model" / "model.safetensors").exists()


def test_a_live_change_outlasts_a_requeue_unless_the_file_changes_that_key(project):
    def requeue(*overrides):
        launcher = project.start(ENDLESS, "--resume", *overrides)
        project.train_on()
        wait_until(lambda: project.status()["state"] == "running")
        return launcher

    def stored():
        rollout = yaml.safe_load((project.trial / "config.yaml").read_text())["rollout"]
        return rollout["count"], rollout["max_concurrent"]

    launcher = requeue()
    project.scale(rollout=3)
    project.scale(rollout=2)
    project.sluice("set", "e/t", "rollout.max_concurrent=3")
    project.stop(launcher)
    for overrides, expected in [
        ([], (2, 3)),
        (["rollout.max_concurrent=4"], (2, 4)),
        ([], (2, "auto")),
    ]:
        project.stop(requeue(*overrides))
        assert stored() == expected
    project.finish_history(16, "rollout.count=1")
    project.stop(requeue())
    assert stored() == (1, "auto")


@pytest.mark.parametrize("is_removed", [False, True])
def test_a_folder_that_goes_from_under_a_trial_leaves_no_ghost(project, is_removed):
    launcher = project.start(ENDLESS, "checkpoint.every=1", "log.tensorboard=true")
    wait_until(project.checkpoints)
    moved = project.trial.with_name("moved")
    launcher.send_signal(signal.SIGSTOP)
    project.trial.rename(moved)
    if is_removed:
        wait_until(lambda: shutil.rmtree(moved, ignore_errors=True) or not moved.exists())
    launcher.send_signal(signal.SIGCONT)
    output = project.finish(launcher, status=1)
    assert f"its folder {project.trial} has gone" in output
    assert not project.trial.exists()
    assert "resume e/t" not in output
    if not is_removed:
        assert "sluice resume e/moved" in output
        moved.rename(project.trial)
        assert "has gone" in project.status()["cause"]
        project.finish_history(16)


def test_control_characters_from_a_reward_are_masked(project):
    project.write_reward(r"""
        def reward(completions, answer, log_metric, **_):
            log_metric("a\x1b[2J\r\x9bb", 1)
            if answer[0] == 0:
                raise ValueError("c\x1b\r\x9b\x85d é")
            return [len(c) for c in completions]
    """)
    launcher = project.start(ENDLESS, "log.prometheus=127.0.0.1:0")
    project.train_on(6)
    [url] = re.findall(r"Metrics are at (\S+)", project.log("supervisor"))
    page = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read().decode()
    assert "a?[2J??b" in page
    output = project.stop(launcher)
    assert "c????d é" in output
    project.sluice("report", "e/t", "--output=report.html")
    for text in (
        output,
        page,
        project.log("supervisor"),
        (project.folder / "report.html").read_text(),
    ):
        assert not re.search("[\x1b\r\x80-\x9f]", text)


def test_a_path_that_is_not_utf_8_is_named(project):
    folder = project.folder / LATIN_1
    folder.mkdir()
    for name in ("config.yaml", "data.jsonl", "rewards.py"):
        shutil.copy(project.folder / name, folder)
    elsewhere = project.environment | {"SLUICE_RUNS": str(folder / "runs")}
    for options in ({"config": folder / "config.yaml"}, {"env": elsewhere}):
        assert re.search("path .*/caf\ufffd.* is not UTF-8", project.run(status=2, **options))
    assert not (folder / "runs").exists()
    project.run("task.eval_data=data.jsonl")
    project.trial.rename(folder / "t")
    for command in ("eval", "resume"):
        assert "caf\ufffd/t is not UTF-8" in project.sluice(command, folder / "t", status=2)


def test_a_file_system_without_locks_is_named(project):
    project.run("task.eval_data=data.jsonl")
    project.plant_fault("unlockable flock unlocked").touch()
    project.environment["TMPDIR"] = str(project.folder)
    assert "No locks available" in project.sluice("eval", "e/t", status=2)
    assert not list(project.folder.glob("sluice-*"))


@pytest.mark.parametrize(
    "files",
    [{"cpu.max": "50000 100000"}, {"cpu.cfs_quota_us": 100000, "cpu.cfs_period_us": 100000}],
)
def test_a_containers_quota_limits_the_cores(project, files):
    """In a mount namespace of its own, where the control groups are plain files."""
    with open("/proc/self/cgroup") as lines:
        hierarchies = [line.split(":")[1] for line in lines]
    for hierarchy in hierarchies:
        (folder := project.folder / "groups" / hierarchy).mkdir(parents=True, exist_ok=True)
        for name, value in files.items():
            (folder / name).write_text(f"{value}\n")
    script = 'mount --bind groups /sys/fs/cgroup && exec "$@"'
    project.prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    launcher = project.start(ENDLESS)
    project.train_on()
    [host] = project.hosts().values()
    assert host["resources"]["cpus"] == 1
    if len(os.sched_getaffinity(0)) > 1:
        assert project.actor("learner-0").environ()["OMP_NUM_THREADS"] == "1"
    project.stop(launcher)

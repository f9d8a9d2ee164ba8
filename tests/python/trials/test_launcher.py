"""Signals, second launches and the console."""

import contextlib
import os
import pty
import re
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from harness import BIN, DEADLINE, ENDLESS, QUICKSTART, wait_until

SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGKILL]

# Starts a child that hides in a session of its own, and blocks where the test wants.
BLOCKING_REWARD = """
import pathlib, subprocess, time
def block():
    subprocess.Popen(["sleep", "1000"], start_new_session=True)
    pathlib.Path("blocked").touch()
    time.sleep(1000)
if {while_loading}:
    block()
def reward(completions, trainer_state, **_):
    if trainer_state.global_step == 1:
        block()
    return [len(c) for c in completions]
"""


@pytest.mark.parametrize("number", SIGNALS)
@pytest.mark.parametrize("while_loading", [True, False])
def test_a_signal_leaves_nothing_behind(project, number, while_loading):
    project.write_reward(BLOCKING_REWARD.format(while_loading=while_loading))
    shared_memory = set(os.listdir("/dev/shm"))
    launcher = project.start("task.reward_timeout=1h")
    wait_until((project.folder / "blocked").exists)
    wait_until(lambda: while_loading or project.rows("metrics"))
    addresses = [path.read_text() for path in project.trial.glob("live/addresses/*")]
    assert while_loading or len(addresses) == 6

    launcher.send_signal(number)
    wait_until(lambda: not project.processes(), seconds=10)
    project.finish(launcher, status=-number if number == signal.SIGKILL else 75)
    sockets = Path("/proc/net/unix").read_text()
    assert not [address for address in addresses if address.removeprefix("ipc://") in sockets]
    assert not [path for path in project.folder.rglob("*") if path.is_socket()]
    assert all(name.startswith("sem.") for name in set(os.listdir("/dev/shm")) - shared_memory)
    saved = (project.trial / "model" / "model.safetensors").exists()
    assert saved == (number != signal.SIGKILL and not while_loading)


def test_engines_start_during_the_checks_and_one_lost_then_costs_no_restart(project):
    project.write_reward("""
        import pathlib, time
        while not pathlib.Path("go").exists():
            time.sleep(0.01)
        def reward(completions, **_):
            return [len(c) for c in completions]
    """)
    launcher = project.start(ENDLESS, "generation.cpus=1")
    learner, server = project.actor("learner-0"), project.actor("generation-0")
    learner.kill()
    wait_until(lambda: learner.status() == psutil.STATUS_ZOMBIE)
    (project.folder / "go").touch()
    project.train_on()

    assert not learner.is_running()
    assert project.pids()["generation-0"] == server.pid
    assert server.environ().get("OMP_NUM_THREADS") == "1" or len(server.cpu_affinity()) == 1
    assert Path(f"/proc/{server.pid}/fd/2").resolve() == project.trial / "logs/generation-0.log"
    assert "Replacing" not in project.stop(launcher)


def test_a_signal_saves_the_step_that_the_journal_ends_with(project):
    launcher = project.start_quickstart(ENDLESS)
    wait_until(lambda: len(project.rows("metrics")) > 3)
    launcher.terminate()
    output = project.finish(launcher, status=75)
    assert f"The model of step {len(project.rows('metrics'))} is in" in output


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP])
def test_a_signal_to_every_process_twice_still_saves(project, number):
    launcher = project.start(ENDLESS)
    wait_until(lambda: project.rows("metrics"))
    for process in project.processes()[::-1] * 2:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)
    assert "The model of step" in project.finish(launcher, status=75)
    assert project.checkpoints() == [len(project.rows("metrics"))]


def test_the_starting_model_may_go_away_during_a_run(project, tiny_model):
    shutil.copytree(tiny_model, project.folder / "m")
    launcher = project.start(ENDLESS, "model.path=m")
    wait_until(lambda: project.rows("metrics"))
    shutil.rmtree(project.folder / "m")
    launcher.terminate()
    project.finish(launcher, status=75)
    project.resume(f"train.steps={project.checkpoints()[-1] + 1}")
    assert sorted(os.listdir(project.trial / "model")) == sorted(os.listdir(tiny_model))


def test_a_second_ctrl_c_ends_at_once(project):
    launcher = project.start_quickstart(ENDLESS)
    wait_until(lambda: project.rows("metrics"))
    project.actor("learner-0").suspend()
    launcher.send_signal(signal.SIGINT)
    wait_until(lambda: "Ctrl-C now" in launcher.stdout.readline())
    launcher.send_signal(signal.SIGINT)
    assert "No model was written" in project.finish(launcher, status=75)
    assert project.status()["state"] == "stopped"


def test_a_second_launch_is_refused_and_names_the_holder(project):
    first = project.start_quickstart(ENDLESS, stdout=subprocess.DEVNULL)
    wait_until(lambda: project.rows("metrics"))
    second = project.start_quickstart()
    for refused in (second, project.start_resume(), project.start_quickstart("--resume")):
        assert (
            f"is running already, as process {first.pid} on"
            in refused.communicate(timeout=DEADLINE)[0]
        )
        assert refused.returncode == 2
    steps = len(project.rows("metrics"))
    wait_until(lambda: len(project.rows("metrics")) > steps)

    first.terminate()
    project.finish(first, status=75)
    metrics = project.rows("metrics")
    assert "exists" in project.finish(project.start_quickstart(), status=2)
    assert project.rows("metrics") == metrics


def test_launches_without_a_name_each_get_their_own(project):
    launchers = [project.start("train.steps=1", config=QUICKSTART) for _ in range(3)]
    assert [launcher.wait(timeout=DEADLINE) for launcher in launchers] == [0, 0, 0]
    assert len(list(project.folder.glob("runs/quickstart/*/model"))) == 3


def test_bad_input_does_not_use_up_the_name(project):
    project.finish(project.start_quickstart("model.path=absent"), status=2)
    assert not project.trial.exists()


def test_a_folder_that_is_no_trial_is_left_alone(project):
    (project.trial / "live").mkdir(parents=True)
    assert "is not empty" in project.finish(project.start_quickstart(), status=2)
    assert os.listdir(project.trial) == ["live"]


def test_an_idle_server_sleeps(project):
    project.write_reward(BLOCKING_REWARD.format(while_loading=False))
    project.start("task.reward_timeout=1h")
    wait_until((project.folder / "blocked").exists)
    server = project.actor("generation-0")

    def all_threads_sleep():
        stats = [Path(f"/proc/{server.pid}/task/{t.id}/stat").read_text() for t in server.threads()]
        return all(stat.rpartition(")")[2].split()[0] == "S" for stat in stats)

    assert wait_until(all_threads_sleep)


def test_progress_is_plain_lines_in_a_pipe(project):
    output = project.finish(project.start_quickstart("train.steps=3"))
    assert "\r" not in output
    line = r"^step (\d)/3  reward 0\.\d+  \d+ tokens/s  \d+s left$"
    assert re.findall(line, output, re.MULTILINE) == ["1", "2", "3"]
    logs = {path.stem for path in (project.trial / "logs").iterdir() if path.stat().st_size}
    assert logs == {"supervisor", "manager", "rollout-0", "worker-0", "generation-0", "learner-0"}


def test_progress_is_one_line_on_a_terminal(project):
    ours, theirs = pty.openpty()
    project.environment["TERM"] = "xterm"
    project.start_quickstart(ENDLESS, stdout=theirs)
    screen = bytearray()

    def shows_everything():
        screen.extend(os.read(ours, 4096))
        return re.search(rb"\r\x1b\[Kstep \d+/\d+ +reward.*tokens/s.*left +waiting for \w", screen)

    wait_until(shows_everything)
    assert b"\n" not in screen[screen.index(b"step 0/") :]


def test_training_goes_on_when_its_reader_leaves(project):
    launcher = project.start_quickstart("train.steps=5")
    launcher.stdout.close()
    assert launcher.wait(timeout=DEADLINE) == 0
    assert len(project.rows("metrics")) == 5


def test_only_the_engine_loads_libtorch():
    def libraries(program):
        return subprocess.check_output(["ldd", BIN / program], text=True)

    assert "libtorch_cpu" in libraries("sluice-engine")
    for program in ("sluice", "unit-tests", "simulate"):
        assert not re.search(r"lib(torch|c10|cud|nccl)\S*\.so", libraries(program))

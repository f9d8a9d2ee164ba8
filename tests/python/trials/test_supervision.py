"""Actors that die, freeze or misbehave while the trial goes on."""

import ctypes
import random
import re
import signal
import subprocess
from pathlib import Path

import msgpack
import psutil
import pytest
import zmq

from chaos import storm
from harness import DEADLINE, ENDLESS, wait_until

TWO_OF_EACH = ["rollout.count=2", "generation.count=2", "train.max_staleness=1"]
IMPATIENT = "deadlines.heartbeat=3s"


@pytest.fixture
def connect(project):
    """To an actor of this project's trial."""
    context = zmq.Context()

    def to(name):
        socket = context.socket(zmq.PUSH)
        socket.sndtimeo = 10_000  # A send to an actor that has ended would block for good.
        socket.connect(project.address(name))
        return socket

    yield to
    context.destroy(linger=0)


def everyone(project, count):
    return wait_until(lambda: len(pids := project.pids()) == count and pids)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
@pytest.mark.parametrize("name", ["rollout-0", "worker-0", "generation-0", "learner-0", "manager"])
def test_an_actor_is_replaced_while_the_others_go_on(project, name, number):
    launcher = project.start(ENDLESS, IMPATIENT, "checkpoint.every=3", *TWO_OF_EACH)
    wait_until(project.checkpoints)
    before = everyone(project, 9)
    psutil.Process(before[name]).send_signal(number)
    wait_until(lambda: project.pids().get(name, before[name]) != before[name])
    after = everyone(project, 9)
    project.train_on(5)
    output = project.stop(launcher)

    together = {"rollout-0", "worker-0"}
    replaced = {actor for actor in before if after[actor] != before[actor]}
    assert replaced == (together if name in together else {name})
    assert (
        f"{name} {'was ended by signal 9' if number == signal.SIGKILL else 'has been silent'}"
        in output
    )
    assert ("Going on from the checkpoint" in output) == (name in {"learner-0", "manager"})
    project.finish_history(16)
    assert set(project.column("ledger", "outcome")) == {"trained"}


def test_before_any_checkpoint_a_recovery_goes_back_to_the_start(project):
    launcher = project.start_quickstart(ENDLESS)
    project.train_on()
    project.actor("learner-0").kill()
    wait_until(lambda: project.log("learner-0").count("published version 2\n") == 2)
    project.stop(launcher)
    project.finish_history(100)


def test_an_actor_rejoins_although_the_manager_is_busy_and_the_learner_slow(project):
    launcher = project.start_quickstart(ENDLESS)
    project.train_on()
    before = everyone(project, 6)
    for name in ("manager", "learner-0"):
        project.actor(name).suspend()
    project.actor("rollout-0").kill()
    wait_until(lambda: project.pids().get("rollout-0") not in (None, before["rollout-0"]))
    project.actor("manager").resume()
    wait_until(lambda: project.status()["waiting_for"] == "learner-0 to answer")
    project.actor("learner-0").resume()
    project.train_on(5)
    assert re.findall(r"Replacing (\S+)\.", project.stop(launcher)) == ["rollout-0"]
    project.finish_history(100)


def test_a_swallowed_request_is_named_and_issued_again(project, connect):
    slow = ["sampling.group_size=128", "sampling.max_new_tokens=200", "sampling.ignore_eos=true"]
    launcher = project.start(
        "train.steps=1",
        "train.groups_per_step=1",
        "task.shuffle=false",
        "deadlines.heartbeat=5s",
        *slow,
    )
    sender = {"name": "worker-0", "start": 0}
    header = {"protocol": 2, "type": "cancel", "sender": sender, "recovery": 1}
    cancel_the_first = [msgpack.packb(header), msgpack.packb({"request": {"group": 1}})]
    server = connect("generation-0")

    def has_waited():
        server.send_multipart(cancel_the_first)
        status = project.status()
        return status["oldest_leases"] and status["waiting_seconds"] >= 2 and status

    status = wait_until(has_waited)
    assert re.fullmatch(r"1 group \(row 0: \w+ on generation-0\)", status["waiting_for"])
    assert status["held_by"] == "rollout-0"
    assert "the lease of row 0 expired: rollout-0 held it" in project.finish(launcher)
    assert [(row["prompt"], row["outcome"]) for row in project.rows("ledger")] == [(0, "trained")]


def test_restarts_are_bounded_and_the_trial_fails_with_the_first_cause(project):
    project.write_reward("""
        import os, pathlib
        starts = pathlib.Path("starts")
        if starts.exists():
            starts.write_text(starts.read_text() + "x")
            raise RuntimeError(f"attempt {len(starts.read_text())}")
        def reward(completions, **_): return [len(c) for c in completions]
    """)
    launcher = project.start(ENDLESS, "restarts.max=2")
    project.train_on()
    (project.folder / "starts").touch()
    project.actor("rollout-0").kill()
    failure = project.finish(launcher, status=1).partition("the trial failed: ")[2]
    assert re.match(r"rollout-0 was ended by signal 9|worker-0: .*attempt 1", failure, re.DOTALL), (
        failure
    )
    assert "was replaced 2 times (restarts.max)" in failure
    assert "attempt 2" not in failure
    assert project.status()["state"] == "failed"

    (project.folder / "starts").unlink()
    assert project.checkpoints() == [len(project.rows("metrics"))]
    project.finish_history(16)


def test_a_prompt_that_kills_its_worker_fails_alone(project):
    project.write_reward("""
        import os, signal, time
        def reward(completions, answer, **_):
            if answer[0] == 1:
                process = os.getpid()
                while b"run_worker" not in open(f"/proc/{process}/cmdline", "rb").read():
                    process = int(open(f"/proc/{process}/stat").read().split()[3])
                os.kill(process, signal.SIGKILL)
                time.sleep(1000)
            return [len(c) for c in completions]
    """)
    output = project.run("task.shuffle=false", "train.groups_per_step=2")
    assert "row 1: 3 attempts failed. In the last, worker-0 was ended by signal 9" in output
    assert [row["prompt"] for row in project.rows("ledger") if row["outcome"] == "failed"] == [1]
    project.check_history(16)


def test_a_scorer_that_is_killed_costs_no_prompt(project):
    project.write_reward("""
        import os, signal
        def reward(completions, **_):
            try:
                os.mkdir("first")
                os.kill(os.getpid(), signal.SIGKILL)
            except FileExistsError:
                return [len(c) for c in completions]
    """)
    project.run()
    assert project.column("ledger", "outcome") == ["trained"] * 8


def test_a_slow_healthy_start_is_not_killed(project):
    project.write_reward("""
        import time
        time.sleep(3)
        def reward(completions, **_): return [len(c) for c in completions]
    """)
    assert "Replacing" not in project.run("deadlines.heartbeat=2s")


def test_garbage_at_every_socket_is_refused_and_training_goes_on(project, connect):
    launcher = project.start(ENDLESS)
    project.train_on()
    before = everyone(project, 6)
    rng = random.Random(0)
    for name in before:
        socket = connect(name)
        for _ in range(50):
            socket.send_multipart(
                [rng.randbytes(rng.randrange(99)) for _ in range(rng.randint(1, 20))]
            )
        wait_until(lambda name=name: "ignored a malformed message" in project.log(name))
        events = socket.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        socket.send(bytes((1 << 30) + 1), copy=False)
        assert events.poll(60_000)
        socket.disable_monitor()
    project.train_on(5)
    assert project.pids() == before
    project.stop(launcher)
    project.finish_history(16)


def test_a_short_storm_of_kills_and_freezes(project):
    assert storm(project, faults=12, seed=1).total() == 12
    project.check_history(100)


def forbid_huge_pages():
    """Or the kernel may add 2 MiB to a process at any time."""
    pr_set_thp_disable = 41
    ctypes.CDLL(None).prctl(pr_set_thp_disable, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def usage_of(pid):
    """Bytes and descriptors. Libraries' code, which the kernel maps as it likes, is left out."""
    rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    kibibytes = re.findall(r"^(?:Anonymous|Pss_Shmem): +(\d+)", rollup, re.MULTILINE)
    return sum(map(int, kibibytes)) << 10, psutil.Process(pid).num_fds()


def test_memory_and_descriptors_stay_flat_over_5000_steps(project):
    project.write_rows([{"prompt": "a", "answer": i} for i in range(300)])
    (project.folder / "held_out.jsonl").write_text(
        '{"prompt": "b", "answer": 2}\n{"prompt": "c", "answer": 3}'
    )
    project.write_reward("""
        import time
        def reward(completions, answer, **_):
            time.sleep(1000 if answer[0] == 1 else 0)
            return [None if answer[0] == 2 else len(c) for c in completions]
        def keep(answer, **_): return answer[0] % 10 != 0
    """)
    launcher = project.start(
        *[ENDLESS, "train.groups_per_step=1", "train.max_staleness=3", "checkpoint.every=50"],
        *["sampling.group_size=2", "sampling.max_new_tokens=1", "task.filter=rewards.py:keep"],
        *["task.reward_timeout=200ms", "task.reward_processes=2"],
        *["task.eval_data=held_out.jsonl", "eval.every=50"],
        stdout=subprocess.DEVNULL,
        preexec_fn=forbid_huge_pages,
    )

    def usage_from(step):
        """The least of several looks, since a checkpoint or a call may be under way."""
        looks = []
        for later in range(step, step + 500, 50):
            wait_until(lambda later=later: project.checkpoints()[-1:] >= [later])
            looks.append({name: usage_of(pid) for name, pid in project.pids().items()})
        return {
            name: [
                min(values)
                for values in zip(*(look[name] for look in looks if name in look), strict=True)
            ]
            for name in looks[0]
        }

    early, middle, late = usage_from(1000), usage_from(3000), usage_from(5000)
    project.sluice("stop", "e/t")
    assert launcher.wait(timeout=DEADLINE) == 0
    assert set(project.column("ledger", "outcome")) == {"trained", "filtered", "failed"}
    assert len(project.rows("eval")) > 100
    assert "Replacing" not in project.log("supervisor")
    for name, (memory, descriptors) in early.items():
        # A leak shows in both halves, unlike the one step of 1 MB that a Python heap may take.
        halves = middle[name][0] - memory, late[name][0] - middle[name][0]
        assert min(halves) < 1 << 19 and sum(halves) < 3 << 20, name
        assert late[name][1] - descriptors <= 2, name

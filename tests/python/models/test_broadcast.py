"""One set of tests for every way that weights take from the learner to the servers.

The learner scores each sampled token again, so `logprob_gap` shows whether the server that said it
had a version really had those weights, whole.
"""

import os
import re
import signal

import pytest

from harness import ENDLESS, ON_GPU, wait_until

# For each, a call that a server makes in the middle of taking weights.
MIDWAY = {
    "shared_memory": "fstat sluice-weights",
    "cuda_ipc": "fstat sluice-strict",  # CUDA itself makes no call that a test can stop.
    "zeromq": "recv bulk",
    "stream": "recv bulk",
    "nccl": "recv bulk",  # On one GPU it uses sockets.
}
TRANSPORTS = ["shared_memory", "cuda_ipc", "nccl"] if ON_GPU else ["shared_memory", "zeromq"]
TRANSPORTS.append("stream")
SMALL_STEPS = ["train.groups_per_step=2", "generation.count=2", "generation.routing=round_robin"]
IMPATIENT = f"deadlines.heartbeat={10 if ON_GPU else 3}s"
FAULTS = pytest.mark.parametrize(
    "number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"]
)


@pytest.fixture(params=TRANSPORTS)
def transport(request):
    return request.param


@pytest.fixture
def launch(project, transport):
    def with_overrides(*overrides):
        return project.start_quickstart(
            f"generation.transport={transport}", *SMALL_STEPS, *overrides
        )

    return with_overrides


def versions_served(project, name):
    return [int(found) for found in re.findall(r"serving version (\d+)", project.log(name))]


def check_weights_were_true(project):
    fresh = [row["logprob_gap"] for row in project.rows("metrics") if row["staleness"] == 0]
    assert fresh
    assert max(fresh) < 1e-4


def test_every_server_gets_whole_versions_in_order(project, launch, transport, wide_model):
    output = project.finish(launch("train.steps=20", "train.max_staleness=0", wide_model))
    assert f"weights by {transport}" in output
    project.check_history(100)
    check_weights_were_true(project)
    for name in ("generation-0", "generation-1"):
        versions = versions_served(project, name)
        assert versions == sorted(set(versions))
        assert versions[-1] >= 19


def test_after_1000_quick_updates_every_server_is_on_the_last(project, launch):
    launcher = launch("train.steps=1010", "train.max_staleness=3")
    assert "warning: learner-0" not in project.finish(launcher)
    project.check_history(100)
    for name in ("generation-0", "generation-1"):
        versions = versions_served(project, name)
        assert versions == sorted(set(versions))
        assert versions[-1] >= 1000


def test_a_server_that_joins_gets_the_current_version_with_no_update_due(project, launch):
    launcher = launch(ENDLESS, "train.max_staleness=0")
    project.train_on()
    project.actor("rollout-0").suspend()
    wait_until(lambda: project.status()["waiting_for"] == "rollout-0 to answer")
    (project.trial / "logs" / "generation-1.log").unlink()
    project.actor("generation-1").kill()
    current = len(project.rows("metrics"))
    assert wait_until(lambda: versions_served(project, "generation-1")) == [current]
    project.actor("rollout-0").resume()
    project.train_on(5)
    project.stop(launcher)
    check_weights_were_true(project)


@FAULTS
def test_a_server_that_is_lost_before_an_update_holds_nobody_up(project, launch, number):
    launcher = launch(ENDLESS, IMPATIENT, "train.max_staleness=0")
    project.train_on()
    victim = project.actor("generation-1")
    victim.send_signal(number)
    wait_until(lambda: not victim.is_running())
    last = versions_served(project, "generation-1")[-1]
    wait_until(lambda: versions_served(project, "generation-1")[-1] > last + 5)
    assert re.findall(r"Replacing (\S+)\.", project.stop(launcher)) == ["generation-1"]
    check_weights_were_true(project)


def plant_fault(project, transport):
    if transport == "cuda_ipc" and os.environ["SLUICE_TEST_DEVICE"] == "cuda":
        pytest.skip("a copy by CUDA IPC cannot be stopped midway")
    return project.plant_fault(f"stop {MIDWAY[transport]}")


@FAULTS
def test_a_server_that_is_lost_during_an_update_holds_nobody_up(
    project, launch, transport, wide_model, number
):
    trigger = plant_fault(project, transport)
    launcher = launch(ENDLESS, IMPATIENT, "train.max_staleness=0", wide_model)
    project.train_on()
    victim = project.stop_midway(trigger, "generation")
    name = victim.cmdline()[-1]
    victim.send_signal(number)
    wait_until(lambda: not victim.is_running())
    project.train_on(5)
    assert re.findall(r"Replacing (\S+)\.", project.stop(launcher)) == [name]
    project.finish_history(100)
    check_weights_were_true(project)


def test_half_of_a_dead_learners_weights_are_never_served(project, launch, transport, wide_model):
    trigger = plant_fault(project, transport)
    launcher = launch(ENDLESS, "train.max_staleness=0", "checkpoint.every=2", wide_model)
    wait_until(project.checkpoints)
    server = project.stop_midway(trigger, "generation")
    project.actor("learner-0").kill()
    server.resume()
    wait_until(lambda: "Going on from" in project.log("supervisor"))
    project.train_on(5)
    assert re.findall(r"Replacing (\S+)\.", project.stop(launcher)) == ["learner-0"]
    project.finish_history(100)
    check_weights_were_true(project)


@pytest.mark.parametrize("killed", ["learner-0", "another server"])
def test_a_server_that_updates_in_place_serves_nothing_of_a_broadcast_that_breaks(
    project, wide_model, killed
):
    """If another server dies, the trial goes on without a recovery, so a token would be trained."""
    trigger = project.plant_fault("stop recv bulk")
    launcher = project.start_quickstart(
        *[ENDLESS, *SMALL_STEPS, wide_model, "generation.update_in_place=true"],
        *[f"generation.transport={'nccl' if ON_GPU else 'zeromq'}", "train.max_staleness=0"],
        "checkpoint.every=2",
    )
    wait_until(project.checkpoints)
    server = project.stop_midway(trigger, "generation")
    name = server.cmdline()[-1]
    victim = killed if killed == "learner-0" else f"generation-{1 - int(name[-1])}"
    project.actor(victim).kill()
    wait_until(lambda: f"Replacing {victim}" in project.log("supervisor"))
    server.resume()
    project.train_on(6)
    assert re.findall(r"Replacing (\S+)\.", project.stop(launcher)) == [victim]
    project.finish_history(100)
    check_weights_were_true(project)
    assert versions_served(project, name)[-1] > 6

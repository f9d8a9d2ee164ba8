"""Live changes, agents and the autoscaler, on this machine."""

import itertools
import signal

import pytest
import yaml

from harness import DEADLINE, ENDLESS, wait_until

SMALL = [ENDLESS, "train.groups_per_step=4"]
QUICK_ROUNDS = ["cluster.poll=200ms", "cluster.idle_timeout=1s"]


def test_actors_come_and_go_and_no_prompt_is_tried_twice(project):
    project.write_reward("""
        import time
        def reward(completions, answer, **_):
            with open("calls", "a") as calls:
                calls.write(".")
            time.sleep(0.3)
            return [len(c) for c in completions]
    """)
    launcher = project.start("train.steps=30", "train.max_staleness=2")
    project.train_on(1)
    for rollout, generation in [(3, 2), (1, 1), (0, 1)]:
        project.scale(rollout=rollout, generation=generation)
    assert "sluice scale" in project.status()["waiting_for"]
    project.scale(rollout=2, generation=0)
    project.sluice("scale", "e/t", "generation=2")
    project.finish(launcher)
    project.check_history(16)
    assert len((project.folder / "calls").read_text()) == 30 * 4
    assert yaml.safe_load((project.trial / "config.yaml").read_text())["rollout"]["count"] == 2


def test_set_changes_concurrency_and_routing_and_outlasts_the_manager(project):
    def in_flight():
        leases = project.status()["leases"]
        return leases["scheduled"] + leases["queued"] + leases["running"]

    project.write_reward("""
        import os, time
        def reward(completions, **_):
            while not os.path.exists("go"):
                time.sleep(0.01)
            return [len(c) for c in completions]
    """)
    launcher = project.start(ENDLESS, "rollout.max_concurrent=1", "task.reward_timeout=1h")
    project.wait_for_launch()
    wait_until(lambda: in_flight() == 1)
    changes = ["rollout.max_concurrent=3", "generation.routing=round_robin"]
    assert "rollout.max_concurrent from 1 to 3" in project.sluice("set", "e/t", *changes)
    wait_until(lambda: in_flight() == 3)
    project.actor("manager").kill()
    wait_until(lambda: "recovery 2" in project.log("rollout-0") and in_flight() == 3)
    (project.folder / "go").touch()
    project.train_on()
    project.stop(launcher)
    assert "round_robin" in (project.trial / "config.yaml").read_text()


def test_a_change_that_is_refused_changes_nothing(project):
    launcher = project.start_quickstart(*SMALL)
    project.train_on()
    before = (project.trial / "config.yaml").read_text()
    for command, words, message in [
        ("scale", ["rollout=2", "learner=2"], "only on a resume"),
        ("scale", ["rollouts=2"], "expected rollout=N"),
        ("scale", ["rollout=-1"], "from 0 to 4096"),
        ("scale", ["rollout"], "expected rollout=N"),
        ("scale", ["generation=4096"], "this machine has"),
        ("set", ["rollout.max_concurrent=2", "train.lr=0.1"], "train.lr cannot change"),
        ("set", ["rollout.count=2"], "sluice scale"),
        ("set", ["generation.ruting=round_robin"], "Did you mean 'generation.routing'"),
        ("set", ["generation.routing=any"], "one of least_tokens"),
    ]:
        assert message in project.sluice(command, "e/t", *words, status=2)
    assert (project.trial / "config.yaml").read_text() == before
    project.stop(launcher)
    assert "is not running" in project.sluice("scale", "e/t", "rollout=2", status=2)


def test_an_idle_server_takes_work_from_one_that_is_loaded(project):
    one_at_a_time = ["sampling.max_new_tokens=12", "generation.token_budget=1"]
    launcher = project.start_quickstart(
        "train.steps=1", "train.groups_per_step=100", *one_at_a_time
    )
    project.wait_for_launch()
    wait_until(lambda: project.status()["leases"]["queued"] > 0)
    project.sluice("scale", "e/t", "generation=2")
    project.finish(launcher)
    assert "generation-1 takes lease" in project.log("manager")
    project.check_history(100)


@pytest.mark.parametrize(
    "order", list(itertools.permutations(["work", "hosts", "weights"])), ids="-".join
)
def test_1000_leases_end_whatever_arrives_first(project, order):
    roles = {"work": "rollout", "hosts": "generation", "weights": "learner"}
    needs = [f"{role}.resources={{{role}: 1}}" for role in roles.values()]
    settings = ["train.steps=1", "train.groups_per_step=1000", "generation.count=2"]
    launcher = project.start_quickstart(*settings, *needs, "cluster.listen=127.0.0.1")
    project.wait_for_launch()
    agents = []
    for role in map(roles.get, order):
        for index in range(2 if role == "generation" else 1):
            agents.append(
                project.start_agent(f"{role}{index}", "--cpus=1", f"--resources={role}=1")
            )
        if role != roles[order[-1]]:
            wait_until(lambda: project.nodes(role))  # noqa: B023
    launcher.wait(timeout=DEADLINE)
    project.kill_all()  # A second server's agent may have come too late.
    project.finish(launcher)
    project.check_history(100)
    assert "expired" not in project.log("supervisor")


def test_an_oversubscribed_head_hands_actors_to_a_host_that_joins(project):
    agent = project.start_agent("early", "--cpus=1")
    assert "e/t is not running" in agent.stdout.readline()
    launcher = project.start_quickstart(*SMALL, "cluster.cpus=1", "rollout.count=2")
    project.wait_for_launch()
    wait_until(lambda: project.nodes("generation") == ["early"])
    late = project.start_agent("late", "--cpus=2")
    wait_until(lambda: project.nodes("rollout") == ["late", "late"])
    assert "has a host named late" in project.sluice("agent", "e/t", "--name=late", status=2)
    project.train_on()
    assert "Replacing" not in project.stop(launcher, agent, late)


def test_an_agent_outlasts_a_killed_launcher_and_its_actors_do_not_outlast_it(project):
    settings = ["rollout.resources={far: 1}", "deadlines.heartbeat=3s", "cluster.listen=127.0.0.1"]
    launcher = project.start_quickstart(*SMALL, *settings)
    agent = project.start_agent("far", "--resources=far=1")
    project.train_on()
    launcher.kill()
    launcher.wait(timeout=DEADLINE)
    wait_until(lambda: [process.pid for process in project.processes()] == [agent.pid])
    launcher = project.start_resume()
    wait_until(lambda: "Going on from" in project.log("supervisor"))
    project.train_on()
    agent.send_signal(signal.SIGKILL)
    wait_until(lambda: "a host for rollout-0" in project.status()["waiting_for"])
    project.stop(launcher)


def test_a_request_that_nothing_fits_waits_and_then_fails_with_the_reason(project):
    launcher = project.start_quickstart("generation.cpus=5000", "deadlines.placement=3s")
    project.wait_for_launch()
    assert "generation-0 waits for a host. It needs cpus=5000" in project.sluice("status", "e/t")
    assert "deadlines.placement" in project.finish(launcher, status=1)


def test_the_autoscaler_adds_the_type_that_each_actor_needs_and_removes_idle_nodes(project):
    types = "cluster.node_types={cpu: {cpus: 4, max: 2}, gpu: {cpus: 2, gpus: 1, max: 2}}"
    needs = ["rollout.gpus=1", "generation.cpus=3", "generation.gpus=0", "learner.gpus=0"]
    launcher = project.start_quickstart(*SMALL, *QUICK_ROUNDS, "cluster.cpus=2", types, *needs)
    project.train_on()
    hosts = project.hosts()
    assert sorted(host["type"] or "" for host in hosts.values()) == ["", "cpu", "gpu"]
    for role, kind in [("rollout", "gpu"), ("generation", "cpu"), ("learner", None)]:
        assert hosts[wait_until(lambda: project.nodes(role))[0]]["type"] == kind  # noqa: B023

    project.sluice("scale", "e/t", "rollout=3")
    wait_until(
        lambda: "at their max" in project.sluice("status", "e/t") and len(project.hosts()) == 4
    )
    project.scale(rollout=0, generation=0)
    wait_until(lambda: len(project.hosts()) == 1)
    wait_until(
        lambda: not [each for each in project.processes() if "agent" in each.info["cmdline"]]
    )
    project.scale(rollout=1, generation=1)
    project.train_on()
    project.stop(launcher)


def test_a_reward_that_waits_gets_its_processes_though_each_is_slow_to_start(project):
    project.write_reward("""
        import os, pathlib, time
        time.sleep(1)
        pathlib.Path(f"scorer-{os.getpid()}").touch()
        def reward(completions, **_):
            time.sleep(0.1)
            return [len(c) for c in completions]
    """)
    launcher = project.start(ENDLESS, "task.reward_processes=2")
    project.train_on(1)
    wait_until(lambda: len(list(project.folder.glob("scorer-*"))) == 3)  # One was the check's.
    project.stop(launcher)


def test_rollout_actors_are_added_while_the_learner_waits_for_rewards(project):
    project.write_reward("""
        import time
        def reward(completions, **_):
            time.sleep(0.3)
            return [len(c) for c in completions]
    """)
    launcher = project.start(
        ENDLESS, *QUICK_ROUNDS, "task.reward_processes=1", "rollout.max_count=3"
    )
    project.wait_for_launch()
    wait_until(lambda: len(project.nodes("rollout") or []) == 3)
    assert "as the learner waits for rewards" in project.stop(launcher)

"""Trials across network namespaces. Unless a test shares it, only the head has the project."""

import shutil
import signal
import socket
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch

from harness import DEADLINE, ENDLESS, QUICKSTART, wait_until
from network import Network, output_of

LISTEN = "cluster.listen=auto:7100"
FAR = ["rollout.resources={far: 0.001}", "generation.resources={far: 0.001}"]
MECHANISM = """
import os, socket, sys
with socket.create_connection((sys.argv[1], int(sys.argv[2]))) as peer:
    peer.sendall(b"\\xff" + bytes(8) + b"\\x7f\\x03\\x00")
    print(peer.recv(32, socket.MSG_WAITALL)[12:].rstrip(b"\\0").decode())
    peer.sendall(os.urandom(1000))
"""


class Cluster:
    def __init__(self, project, network, folder):
        self.project = project
        self.network = network
        self.head, *self.others = network.hosts
        self.folder = folder
        self.hidden = [project.folder]
        project.prefix = self.head.prefix()

    def copy_key(self):
        self.project.wait_for_launch()
        return Path(shutil.copy(self.project.trial / "key", self.folder / "key"))

    def join(self, host, *flags, shares=False):
        """Returns the agent, once the trial has its host."""
        where = ["--join", f"{self.head.address}:7100", "--key-file", self.copy_key()]
        prefix = host.prefix(hide=[] if shares else self.hidden)
        agent = self.project.spawn("agent", *where, f"--folder={self.folder}", *flags, on=prefix)
        wait_until(lambda: agent.poll() is not None or host.name in self.project.hosts())
        assert agent.poll() is None, agent.stdout.read()
        return agent

    def join_all(self, *flags, **options):
        return [self.join(host, *flags, **options) for host in self.others]


@pytest.fixture
def cluster(project, tmp_path_factory):
    with Network(3) as network:
        yield Cluster(project, network, tmp_path_factory.mktemp("hosts"))


def test_a_trial_grows_shrinks_and_outlives_a_lost_host_and_a_partition(
    project, cluster, tiny_model
):
    cluster.hidden.append(tiny_model)
    first, second = cluster.others
    settings = [ENDLESS, LISTEN, *FAR, "generation.count=2", "train.max_staleness=2"]
    launcher = project.start(*settings, "deadlines.heartbeat=10s")
    offer = ["--cpus=8", "--resources=far=1"]
    agents = cluster.join_all(*offer)
    project.train_on()

    project.scale(rollout=6)
    assert set(project.nodes("rollout")) == {first.name, second.name}
    wait_until(lambda: project.nodes("worker") and len(project.nodes("worker")) == 6)
    holders = set()
    wait_until(
        lambda: (
            holders.update(each["holder"] for each in project.status()["oldest_leases"])
            or len(holders) == 6
        )
    )
    project.scale(rollout=1)
    project.train_on()
    assert "Replacing" not in project.log("supervisor")

    assert project.nodes("rollout") == [first.name]
    first.kill_all()
    wait_until(lambda: project.nodes("rollout") == [second.name])
    wait_until(lambda: project.nodes("generation") == [second.name] * 2)
    project.train_on()

    agents[0] = cluster.join(first, *offer)
    second.cut()
    wait_until(lambda: project.hosts()[second.name]["state"] == "silent")
    second.heal()
    project.train_on(4)
    assert f"{second.name} has been silent" not in project.log("supervisor")

    second.cut()
    wait_until(lambda: project.nodes("rollout") == [first.name])
    project.train_on()
    wait_until(lambda: len(second.processes()) == 1)
    second.heal()
    wait_until(lambda: second.name in project.hosts())
    project.scale(rollout=2)
    assert project.nodes("rollout") == [first.name, second.name]
    project.train_on()

    project.stop(launcher, *agents)
    assert not list(cluster.folder.glob("sluice-agent-*"))
    project.finish_history(16, "rollout.resources={}", "generation.resources={}")
    assert set(project.column("ledger", "outcome")) == {"trained"}
    assert "has started" in project.log("worker-5")


def test_the_network_shows_nothing_and_admits_nobody_without_the_key(project, cluster):
    secret = "a prompt for nobody else"
    project.write_rows([{"prompt": f"{secret} {i}"} for i in range(16)])
    capture = cluster.folder / "capture"
    with cluster.network.capture(capture):
        launcher = project.start(ENDLESS, LISTEN, *FAR, "learner.count=2")
        agent = cluster.join(cluster.others[0], "--resources=far=1")
        project.train_on()
    packets = capture.read_bytes()
    key = (project.trial / "key").read_text().strip()
    assert len(packets) > 500_000
    for text in (secret, "def reward", "group_ready", "heartbeat", key):
        assert text.encode() not in packets

    stranger = cluster.others[1]
    for host in (cluster.head, cluster.others[0]):
        ports = [line.split()[3] for line in output_of(*host.prefix(), "ss", "-Hltn").splitlines()]
        assert ports
        for port in ports:
            probe = [sys.executable, "-c", MECHANISM, *port.split(":")]
            assert output_of(*stranger.prefix(), *probe) == "CURVE\n"

    wrong = cluster.folder / "wrong"
    wrong.touch(0o600)
    wrong.write_text("a" * 40)
    knock = ["agent", "--join", f"{cluster.head.address}:7100", "--key-file", wrong]
    assert "refused the key" in project.sluice(*knock, on=stranger.prefix(), status=2)
    assert "--key-file" in project.sluice(*knock[:3], on=stranger.prefix(), status=2)
    wrong.chmod(0o644)
    assert "chmod 600" in project.sluice(*knock, on=stranger.prefix(), status=2)

    project.train_on()
    assert len(project.hosts()) == 2
    assert (project.trial / "key").stat().st_mode & 0o777 == 0o600
    assert not [each for each in project.processes() if key in str(each.info)]
    output = project.stop(launcher, agent)
    files = [path for path in project.trial.rglob("*") if path.is_file()]
    assert [path.name for path in files if key.encode() in path.read_bytes()] == ["key"]
    assert key not in output
    assert not list(cluster.folder.glob("sluice-agent-*"))


def test_learners_land_on_the_host_that_has_their_resource(project, cluster):
    pool = "learner.resources={learner_pool: 1}"
    launcher = project.start_quickstart(ENDLESS, LISTEN, "learner.count=2", pool)
    second, third = cluster.others
    decoy = cluster.join(third, "--resources=decoy_pool=4", shares=True)
    wait_until(lambda: f"{third.name} offers no learner_pool" in project.status()["waiting_for"])
    agent = cluster.join(second, "--resources=learner_pool=4", shares=True)
    project.train_on()
    assert wait_until(lambda: project.nodes("learner")) == [second.name] * 2
    assert project.hosts()[second.name]["used"]["learner_pool"] == 2
    project.stop(launcher, agent, decoy)


def test_learners_on_two_hosts_give_one_learners_weights(project, cluster):
    settings = ["train.steps=3", "train.max_staleness=0", "train.groups_per_step=4"]
    project.run_quickstart(*settings, "trial=alone")
    apart = ["learner.count=2", "learner.resources={seat: 1}"]
    launcher = project.start_quickstart(*settings, LISTEN, *apart)
    agents = cluster.join_all("--resources=seat=1", shares=True)
    assert [agent.wait(timeout=DEADLINE) for agent in agents] == [0, 0]
    project.finish(launcher)
    alone, together = (
        safetensors.torch.load_file(project.trial.with_name(name) / "model/model.safetensors")
        for name in ("alone", "t")
    )
    torch.testing.assert_close(together, alone, atol=1e-5, rtol=0)


def test_a_learner_waits_for_a_host_with_the_folder_and_moves_without_losing_a_step(
    project, cluster
):
    launcher = project.start_quickstart(ENDLESS, LISTEN, "learner.resources={seat: 1}")
    first, second = cluster.others
    blind = cluster.join(first, "--resources=seat=1")
    wait_until(
        lambda: f"{first.name} does not see {project.trial}" in project.status()["waiting_for"]
    )
    leaving = cluster.join(second, "--resources=seat=1", shares=True)
    project.train_on(5)
    leaving.send_signal(signal.SIGTERM)
    assert leaving.wait(timeout=DEADLINE) == 75
    steps = len(project.rows("metrics"))
    assert project.checkpoints() == [steps]
    agent = cluster.join(second, "--resources=seat=1", shares=True)
    project.train_on()
    assert "Training had reached" not in project.stop(launcher, blind, agent)


def test_a_host_gets_the_rewards_own_modules_and_says_what_else_it_lacks(project, cluster):
    (project.folder / "helpers").mkdir()
    (project.folder / "helpers" / "text.py").write_text("def size(text): return len(text)")
    packages = cluster.folder / "packages"
    packages.mkdir()
    (packages / "rare_package.py").touch()
    project.environment["PYTHONPATH"] = str(packages)
    project.write_reward("""
        import rare_package
        def reward(completions, **_):
            from helpers.text import size
            return [size(c) for c in completions]
    """)
    launcher = project.start(ENDLESS, LISTEN, FAR[0])
    first, second = cluster.others
    cluster.hidden.append(packages)
    lacking = cluster.join(first, "--resources=far=1")
    wait_until(lambda: f"{first.name} could not run one" in project.status()["waiting_for"])
    assert "rare_package" in project.status()["waiting_for"]
    cluster.hidden.remove(packages)
    agent = cluster.join(second, "--resources=far=1")
    project.train_on()
    project.stop(launcher, lacking, agent)
    assert set(project.column("metrics", "failed_samples")) == {0}


def test_a_host_on_which_every_reward_fails_costs_no_prompt(project, cluster):
    (project.folder / "answers.txt").touch()
    project.write_reward("""
        from pathlib import Path
        def reward(completions, **_):
            Path(__file__).with_name("answers.txt").read_text()
            return [len(c) for c in completions]
    """)
    launcher = project.start(ENDLESS, LISTEN, "cluster.cpus=3", "rollout.count=2")
    project.train_on()
    agent = cluster.join(cluster.others[0])
    wait_until(lambda: "gets no more rollout actors" in project.log("supervisor"))
    wait_until(lambda: project.nodes("rollout") == [cluster.head.name] * 2)
    project.train_on()
    assert "answers.txt" in project.stop(launcher, agent)
    assert set(project.column("ledger", "outcome")) == {"trained"}


def test_a_host_that_the_head_cannot_reach_gets_nothing_and_is_told(project, cluster):
    launcher = project.start_quickstart(ENDLESS, LISTEN, "cluster.cpus=1", "deadlines.heartbeat=3s")
    host = cluster.others[0]
    agent = cluster.join(host, f"--address={host.add_interface('10.79.0.2')}", "--wait=1s")
    assert "do not arrive at tcp://10.79.0.2" in agent.communicate(timeout=DEADLINE)[0]
    assert agent.returncode == 1
    project.train_on()
    assert "Replacing" not in project.stop(launcher)


def test_a_server_behind_a_slow_link_delays_nobody(project, cluster):
    settings = ["generation.count=2", "generation.resources={seat: 1}", "train.groups_per_step=2"]
    launcher = project.start_quickstart(ENDLESS, LISTEN, *settings)
    quick, slow = cluster.others
    agents = [cluster.join(quick, "--resources=seat=1")]
    slow.throttle(200_000)  # The weights would take it many seconds.
    agents.append(cluster.join(slow, "--resources=seat=1"))
    wait_until(lambda: project.nodes("generation") == [quick.name, slow.name])
    project.train_on(20)
    assert "serving version" not in project.log("generation-1")
    slow.throttle(None)
    wait_until(lambda: project.log("generation-1").count("serving version") > 2)
    project.stop(launcher, *agents)
    assert "Replacing" not in project.log("supervisor")


def test_one_setting_chooses_the_interface_and_a_doubtful_one_lists_them(project, cluster):
    other = cluster.head.add_interface("10.78.0.1")
    for listen in ("auto", "0.0.0.0:7100", "10.9.9.9:7100"):
        output = project.run_quickstart(f"cluster.listen={listen}", status=2)
        assert f"{cluster.head.address} (eth0), 10.78.0.1 ({other})" in output
    launcher = project.start_quickstart(ENDLESS, f"cluster.listen={other}")
    assert project.wait_for_launch().startswith("10.78.0.1:")
    project.train_on()
    assert f"NCCL_SOCKET_IFNAME is ={other}" in project.log("learner-0")
    project.stop(launcher)


def test_a_port_in_use_is_refused_before_there_is_a_trial(project):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        output = project.run(f"cluster.listen=127.0.0.1:{port}", config=QUICKSTART, status=2)
    assert f"port {port}" in output
    assert not list(project.folder.glob("runs/*"))


def test_two_learners_pinned_by_a_named_resource_train_cartpole(project, cluster):
    pinned, far = cluster.others
    needs = ["learner.count=2", "learner.resources={big: 1}", "rollout.resources={far: 1}"]
    config = QUICKSTART.with_name("cartpole.yaml")
    launcher = project.start("experiment=e", "trial=t", LISTEN, *needs, config=config)
    agents = [cluster.join(pinned, "--resources=big=2", shares=True)]
    wait_until(lambda: project.nodes("learner") == [pinned.name] * 2)
    agents.append(cluster.join(far, "--resources=far=1"))
    assert [process.wait(timeout=DEADLINE) for process in (launcher, *agents)] == [0, 0, 0]
    assert project.rows("metrics")[-1]["reward"] >= 475

"""Finding a trial by name, through a real Redis server or a folder."""

import socket
import subprocess

import pytest

from harness import DEADLINE, ENDLESS, wait_until


class Redis:
    def __init__(self, folder):
        self.folder = folder
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = str(free.getsockname()[1])
        self.url = f"redis://127.0.0.1:{self.port}/2"

    def start(self):
        options = [
            "--bind",
            "127.0.0.1",
            "--port",
            self.port,
            "--requirepass",
            "word",
            "--save",
            "",
        ]
        self.process = subprocess.Popen(
            ["redis-server", *options], cwd=self.folder, stdout=subprocess.DEVNULL
        )
        wait_until(lambda: self.ask("PING") == "PONG")

    def kill(self):
        self.process.kill()
        self.process.wait(timeout=DEADLINE)

    def ask(self, *command):
        client = ["redis-cli", "-h", "127.0.0.1", "-p", self.port, "-a", "word", "-n", "2"]
        done = subprocess.run([*client, *command], capture_output=True, text=True, check=False)
        return done.stdout.strip()


@pytest.fixture
def redis(tmp_path):
    server = Redis(tmp_path)
    server.start()
    yield server
    server.kill()


def launch(project, store):
    """Returns the launcher, and the options of a command on a host without its runs folder."""
    settings = [f"cluster.discovery={store}", "cluster.listen=127.0.0.1", "cluster.key_file=key"]
    launcher = project.start_quickstart(ENDLESS, "rollout.resources={far: 1}", *settings)
    project.wait_for_launch()
    elsewhere = {"SLUICE_RUNS": str(project.folder / "none"), "SLUICE_DISCOVERY": str(store)}
    return launcher, {"env": project.environment | elsewhere}


def test_a_trial_is_found_through_redis_also_after_that_restarts(project, redis):
    project.environment["SLUICE_REDIS_PASSWORD"] = "word"
    launcher, elsewhere = launch(project, redis.url)
    first = project.start_agent("first", "--key-file=key", "--resources=far=1", **elsewhere)
    project.train_on()

    redis.kill()
    wait_until(lambda: "discovery: Redis" in project.log("supervisor"))
    project.train_on()
    second = project.start_agent("second", "--key-file=key", "--resources=far=1", **elsewhere)
    assert "Trying again: Redis" in second.stdout.readline()
    redis.start()
    wait_until(lambda: "second" in project.hosts())
    project.sluice("scale", "e/t", "rollout=2", "--key-file=key", **elsewhere)
    wait_until(lambda: project.nodes("rollout") == ["first", "second"])
    project.stop(launcher, first, second)
    assert redis.ask("KEYS", "*") == ""


def test_a_killed_launchers_entry_expires(project, redis):
    project.environment["SLUICE_REDIS_PASSWORD"] = "word"
    launcher, elsewhere = launch(project, redis.url)
    assert redis.ask("GET", "sluice:e/t").startswith("tcp://127.0.0.1:")
    launcher.kill()
    launcher.wait(timeout=DEADLINE)
    assert 0 < int(redis.ask("TTL", "sluice:e/t")) <= 10
    redis.ask("PEXPIRE", "sluice:e/t", "1")
    wait_until(lambda: redis.ask("KEYS", "*") == "")
    output = project.sluice("scale", "e/t", "rollout=2", "--key-file=key", status=2, **elsewhere)
    assert "lists no running trial" in output


def test_a_redis_that_cannot_be_used_is_named_before_the_launch(project, redis):
    discovery = f"cluster.discovery={redis.url}"
    assert "Set SLUICE_REDIS_PASSWORD" in project.run_quickstart(discovery, status=2)
    redis.kill()
    assert f"Redis at 127.0.0.1:{redis.port}" in project.run_quickstart(discovery, status=2)


def test_a_trial_is_found_through_a_folder(project):
    launcher, elsewhere = launch(project, project.folder / "listings")
    key = project.folder / "saved on windows"
    key.touch(0o600)
    key.write_bytes((project.folder / "key").read_bytes().replace(b"\n", b"\r\n"))
    agent = project.start_agent("far", f"--key-file={key}", "--resources=far=1", **elsewhere)
    project.train_on()
    project.stop(launcher, agent)

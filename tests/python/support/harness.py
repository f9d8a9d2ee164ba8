"""Runs the real commands, and reads what they leave."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import time
from collections import Counter
from pathlib import Path
from textwrap import dedent

import psutil
import yaml

ROOT = Path(__file__).resolve().parents[3]
BIN = Path(os.environ.get("SLUICE_TEST_BIN", ROOT / "build" / "bin"))
QUICKSTART = ROOT / "configs" / "quickstart.yaml"
ENDLESS = "train.steps=1000000"
ON_GPU = os.environ.get("SLUICE_TEST_DEVICE") in ("cuda", "strict")  # As gpu-check sets it.
FIRST_GPU = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
DEADLINE = 180  # Only so that a broken test ends.


def wait_until(condition, seconds=DEADLINE):
    """One that is costly to look at is looked at less often, to leave the trial the cores."""
    end = (start := time.monotonic()) + seconds
    while not (result := condition()):
        assert start < end, "the condition never held"
        time.sleep(min(0.2, max(0.01, 2 * (time.monotonic() - start))))
        start = time.monotonic()
    return result


class Project:
    """A user's folder, with a config, data and a reward, in which trial e/t runs."""

    def __init__(self, folder, model):
        self.folder, self.model = folder, model
        self.trial = folder / "runs" / "e" / "t"
        self.config = folder / "config.yaml"
        self.prefix = []  # Of every command, to run it on another host.
        self.environment = {**os.environ, "SLUICE_RUNS": str(folder / "runs")}
        self.environment["CUDA_VISIBLE_DEVICES"] = FIRST_GPU if ON_GPU else ""
        settings = {
            "experiment": "e",
            "trial": "t",
            "model": {"path": str(model), "dtype": "float32"},
            "task": {"data": "data.jsonl", "reward": "rewards.py:reward"},
            "sampling": {"group_size": 4, "max_new_tokens": 6},
            "train": {"steps": 2, "groups_per_step": 4, "max_staleness": 0, "lr": 0.001},
        }
        self.config.write_text(yaml.safe_dump(settings, sort_keys=False))
        self.write_rows([{"prompt": f"say {i}", "answer": i} for i in range(16)])
        self.write_reward("def reward(completions, **_): return [len(c) for c in completions]")

    def write_rows(self, rows):
        (self.folder / "data.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

    def write_reward(self, source):
        (self.folder / "rewards.py").write_text(dedent(source))

    def use_sft(self, rows):
        settings = yaml.safe_load(self.config.read_text())
        del settings["sampling"], settings["task"]["reward"]
        settings["train"] |= {"algorithm": "sft", "max_staleness": 1}
        self.config.write_text(yaml.safe_dump(settings, sort_keys=False))
        self.write_rows(rows)

    def another_trial(self, name):
        """Returns the setting that names it."""
        self.trial = self.trial.with_name(name)
        return f"trial={name}"

    def start(self, *overrides, command="run", config=None, **options):
        return self.spawn(command, config or self.config, *overrides, **options)

    def spawn(self, *arguments, on=None, **options):
        defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "env": self.environment}
        defaults["pipesize"] = 1 << 20  # Nobody reads it until the end.
        command = [*(self.prefix if on is None else on), BIN / "sluice", *arguments]
        return subprocess.Popen(command, cwd=self.folder, text=True, **defaults | options)

    def sluice(self, *arguments, status=0, **options):
        """For a command that may run beside a launcher. Returns the output."""
        process = self.spawn(*arguments, **options)
        output, _ = process.communicate(timeout=DEADLINE)
        assert process.returncode == status, output
        return output

    def status(self):
        return json.loads(self.sluice("status", "e/t", "--json"))

    def pids(self):
        """Of the actors that are running, by name."""
        actors = self.status()["actors"]
        return {actor["name"]: actor["pid"] for actor in actors if actor["state"] == "running"}

    def nodes(self, role):
        """Where that role's actors are, once all are running."""
        actors = [actor for actor in self.status()["actors"] if actor["role"] == role]
        running = all(actor["state"] == "running" for actor in actors)
        return [actor["node"] for actor in actors] if running else None

    def hosts(self):
        return {host["name"]: host for host in self.status()["hosts"]}

    def wait_for_launch(self):
        wait_until(lambda: (self.trial / "live" / "address").exists() and self.hosts())
        return (self.trial / "live" / "address").read_text().strip().removeprefix("tcp://")

    def start_agent(self, name, *flags, **options):
        return self.spawn(
            "agent", "e/t", f"--name={name}", f"--folder={self.folder}", *flags, **options
        )

    def scale(self, **counts):
        """Returns once the trial has just those actors, all running."""
        self.sluice("scale", "e/t", *(f"{role}={count}" for role, count in counts.items()))
        for role, count in counts.items():
            wait_until(lambda: (nodes := self.nodes(role)) is not None and len(nodes) == count)  # noqa: B023

    def start_resume(self, *overrides, **options):
        return self.spawn("resume", "e/t", *overrides, **options)

    def resume(self, *overrides, status=0, **options):
        return self.finish(self.start_resume(*overrides, **options), status)

    def start_quickstart(self, *overrides, **options):
        return self.start("experiment=e", "trial=t", *overrides, config=QUICKSTART, **options)

    def run_quickstart(self, *overrides, status=0, **options):
        return self.finish(self.start_quickstart(*overrides, **options), status)

    def stop(self, launcher, *agents):
        self.sluice("stop", "e/t")
        for agent in agents:
            output, _ = agent.communicate(timeout=DEADLINE)
            assert agent.returncode == 0, output
        return self.finish(launcher)

    def finish_history(self, rows, *overrides):
        """Ends a stopped trial two steps on, and checks all of it."""
        output = self.resume(f"train.steps={self.checkpoints()[-1] + 2}", *overrides)
        self.check_history(rows)
        return output

    def plant_fault(self, fault):
        """See tests/support/faults.cpp. Returns the trigger."""
        trigger = self.folder / "trigger"
        libraries = (folder / "libfaults.so" for folder in (BIN, ROOT / "build" / "bin"))
        # It is a copy, because LD_PRELOAD cannot hold a path that has a space.
        preload = str(shutil.copy(next(filter(Path.exists, libraries)), self.folder))
        self.environment |= {"LD_PRELOAD": preload, "FAULT": fault, "FAULT_TRIGGER": str(trigger)}
        return trigger

    def frozen(self):
        def is_stopped(process):
            with contextlib.suppress(psutil.NoSuchProcess):
                return process.status() == psutil.STATUS_STOPPED

        return wait_until(lambda: list(filter(is_stopped, self.processes())))[0]

    def stop_midway(self, trigger, role):
        """Returns an actor whose name starts so, stopped by the planted fault. Others may make the
        same call, and are let go on."""
        while True:
            trigger.touch()
            if (stopped := self.frozen()).cmdline()[-1].startswith(role):
                return stopped
            stopped.resume()
            wait_until(lambda: stopped.status() != psutil.STATUS_STOPPED)

    def use_strict_device(self, gpus):
        visible = ",".join(map(str, range(gpus)))
        self.environment |= {"SLUICE_TEST_DEVICE": "strict", "CUDA_VISIBLE_DEVICES": visible}

    def kill_all(self):
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        wait_until(lambda: not self.processes())

    def finish(self, process, status=0):
        """Returns the output, once the process has ended with `status` and left none behind."""
        output, _ = process.communicate(timeout=DEADLINE)
        assert process.returncode == status, output
        assert not self.processes()
        # A trial outlives an actor that aborts or segfaults, so only this line shows such a bug.
        assert not re.search(r"ended by signal (6|11) ", output or ""), output
        return output

    def run(self, *overrides, status=0, **options):
        return self.finish(self.start(*overrides, **options), status)

    def check(self, *overrides, status=0, **options):
        return self.run(*overrides, status=status, command="check", **options)

    def rows(self, name):
        path = self.trial / f"{name}.jsonl"
        lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        return [json.loads(line) for line in lines]

    def column(self, name, key):
        return [row[key] for row in self.rows(name)]

    def train_on(self, steps=2):
        """Waits until the journal is that much longer."""
        target = len(self.rows("metrics")) + steps
        wait_until(lambda: len(self.rows("metrics")) >= target)

    def checkpoints(self):
        return sorted(int(path.name[5:]) for path in self.trial.glob("checkpoints/step-*"))

    def address(self, name):
        path = self.trial / "live" / "addresses" / name
        return wait_until(lambda: path.exists() and path.read_text())

    def log(self, name):
        path = self.trial / "logs" / f"{name}.log"
        return path.read_text() if path.exists() else ""

    def check_history(self, rows):
        """The guarantees, for a finished trial whose data has that many rows."""
        train = yaml.safe_load((self.trial / "config.yaml").read_text())["train"]
        steps = range(1, train["steps"] + 1)
        assert self.column("metrics", "step") == list(steps)
        ledger = self.rows("ledger")
        ends = Counter((row["epoch"], row["prompt"]) for row in ledger)
        assert set(ends.values()) == {1}
        epochs = Counter(epoch for epoch, _ in ends)
        assert all(epochs[epoch] == rows for epoch in range(max(epochs)))
        trained = [row for row in ledger if row["outcome"] == "trained"]
        per_step = Counter(row["step"] for row in trained)
        assert per_step == dict.fromkeys(steps, train["groups_per_step"])
        for row in trained if train["algorithm"] != "sft" else []:
            assert row["step"] - 1 - train["max_staleness"] <= row["min_version"], row
            assert row["max_version"] < row["step"], row

    def processes(self):
        """All that this project started, however far down, are known by their environment."""
        mark = self.environment["SLUICE_RUNS"]
        everyone = psutil.process_iter(["environ", "cmdline"])
        return [p for p in everyone if (p.info["environ"] or {}).get("SLUICE_RUNS") == mark]

    def actor(self, name):
        return wait_until(
            lambda: [p for p in self.processes() if p.info["cmdline"][-1:] == [name]]
        )[0]

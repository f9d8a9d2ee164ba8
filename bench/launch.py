"""Times the addition example from launch to its first token, in Sluice and in TRL."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import yaml

from support.measure import Figure, Ratio, ask_peer, report, scratch
from support.trials import BIN, CONFIGS, ON_CPU, start_trial

CONFIG = CONFIGS / "addition.yaml"
RUNS = 3  # After one that fills the caches.


def first_token_at(trial: Path) -> float | None:
    """When the server's first step ended."""
    log = trial / "logs" / "generation-0.trace.log"
    lines = log.read_text().split("\n")[1:-1] if log.exists() else []
    row = None
    for event in map(json.loads, lines):
        if event["ph"] == "E" and event["tid"] == row:
            return float(event["ts"] / 1e6)
        if event.get("name") == "generate":
            row = event["tid"]
    return None


def time_sluice(trial: Path) -> float:
    start = time.time()
    with start_trial(CONFIG, trial, "--trace", *ON_CPU) as launcher:
        while (when := first_token_at(trial)) is None:
            if launcher.poll() is not None:
                sys.exit("the trial ended early")
            time.sleep(0.1)
        launcher.kill()
    return when - start


def time_trl(trial: Path) -> float:
    """With that trial's model, data and type."""
    config = yaml.safe_load((trial / "config.yaml").read_text())
    model, data = config["model"], config["task"]["data"]
    start = time.time()
    when = ask_peer("trl_launch_peer.py", model["path"], data, model["dtype"], trial / "trl")
    return float(when - start)


def compare() -> Iterator[Ratio]:
    subprocess.run([BIN / "sluice", "check", CONFIG], stdout=sys.stderr, check=True)
    os.environ["HF_HUB_OFFLINE"] = "1"
    with scratch() as folder:
        trials = [folder / "bench" / f"launch-{run}" for run in range(RUNS + 1)]
        ours, theirs = zip(*[(time_sluice(each), time_trl(each)) for each in trials], strict=True)
    yield Ratio(
        "Launch to first token", Figure("Sluice", ours[1:]), Figure("TRL", theirs[1:]), at_most=0.5
    )


if __name__ == "__main__":
    report(compare())

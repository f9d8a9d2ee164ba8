"""Launches trials for the benchmarks, and reads what they leave."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
CONFIGS = ROOT / "configs"
BIN = Path(os.environ.get("SLUICE_TEST_BIN", ROOT / "build" / "bin"))
ON_CPU = ["learner.gpus=0", "generation.gpus=0"]


def start_trial(config: Path, trial: Path, *words: str, **options: Any) -> subprocess.Popen[bytes]:
    """`trial` is the folder that it is to have. Its console goes to standard error."""
    names = [f"experiment={trial.parent.name}", f"trial={trial.name}"]
    environment = os.environ | {"SLUICE_RUNS": str(trial.parents[1])}
    command = [str(BIN / "sluice"), "run", str(config), *names, *words]
    return subprocess.Popen(command, env=environment, **{"stdout": sys.stderr} | options)


def finish(launcher: subprocess.Popen[bytes]) -> None:
    if launcher.wait() != 0:
        sys.exit("the trial failed")


def run_trial(
    config: Path, trial: Path, *words: str, quiet: bool = False
) -> list[dict[str, float]]:
    """Returns its metrics."""
    finish(start_trial(config, trial, *words, stdout=subprocess.DEVNULL if quiet else sys.stderr))
    return read_metrics(trial)


def read_metrics(trial: Path) -> list[dict[str, float]]:
    file = trial / "metrics.jsonl"
    return [json.loads(line) for line in file.read_text().split("\n")[:-1]] if file.exists() else []

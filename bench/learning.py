"""Trains configs/addition.yaml with Sluice and with TRL, and compares the held-out accuracies."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import yaml

from support.measure import Figure, ask_peer, scratch
from support.trials import CONFIGS, run_trial

CONFIG = CONFIGS / "addition.yaml"
HELD_OUT = CONFIGS / "addition" / "test.jsonl"
SEEDS, TRL_SEEDS = range(1, 6), range(1, 4)
EVERY = 5  # The steps between evaluations.
TARGET = 0.55


@dataclass
class Run:
    accuracy: float  # After the last step.
    seconds: float | None  # Of training, until an evaluation first reached the target.


def run_of(step_seconds: list[float], accuracies: dict[int, float]) -> Run:
    reached = [step for step, accuracy in accuracies.items() if accuracy >= TARGET]
    run = Run(accuracies[len(step_seconds)], sum(step_seconds[: min(reached)]) if reached else None)
    print(f"{run}, with the accuracies {accuracies}", flush=True)
    return run


def run_sluice(trial: Path, seed: int, staleness: int) -> Run:
    """A step's time includes any evaluation that it waited for, which TRL's does not."""
    settings = [f"seed={seed}", f"train.max_staleness={staleness}", f"task.eval_data={HELD_OUT}"]
    settings += [f"eval.every={EVERY}", "checkpoint.keep_best=0"]
    metrics = run_trial(CONFIG, trial, *settings, quiet=True)
    evaluations = map(json.loads, (trial / "eval.jsonl").read_text().splitlines())
    return run_of(
        [row["step_time"] for row in metrics], {row["step"]: row["reward"] for row in evaluations}
    )


def run_trl(seed: int, dtype: str) -> Run:
    flags = [f"--seed={seed}", f"--dtype={dtype}", f"--every={EVERY}", f"--target={TARGET}"]
    seconds, accuracies = ask_peer("trl_learning_peer.py", CONFIG, HELD_OUT, *flags)
    return run_of(seconds, dict(accuracies))


def show(name: str, runs: list[Run]) -> None:
    times = [run.seconds for run in runs if run.seconds is not None]
    reached = f"{len(times)} of {len(runs)} runs reached {TARGET}"
    print(
        f"{name}: {Figure('accuracy', [run.accuracy for run in runs], 'held out')};",
        Figure(f"{reached} in", times) if times else reached,
        flush=True,
    )


def main() -> None:
    """Each figure is a median, with the least and the most."""
    medians = []
    for staleness in (0, 1):
        runs = []
        for seed in SEEDS:
            with scratch() as folder:
                trial = folder / "addition" / "bench"
                runs.append(run_sluice(trial, seed, staleness))
                dtype = yaml.safe_load((trial / "config.yaml").read_text())["model"]["dtype"]
        show(f"Sluice at staleness {staleness}", runs)
        medians.append(median(run.accuracy for run in runs))
    trl = [run_trl(seed, dtype) for seed in TRL_SEEDS]
    show("TRL", trl)
    holds = min(medians) >= min(run.accuracy for run in trl)
    print(
        f"In {dtype}, Sluice's medians are not below TRL's range:", "holds" if holds else "MISSED"
    )
    sys.exit(not holds)


if __name__ == "__main__":
    main()

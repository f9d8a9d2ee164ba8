"""Gives a trial ten times the rows, steps, actors or groups, and compares time and peak memory."""

import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from support.measure import Figure, Ratio, peak_gigabytes, report, scratch
from support.trials import ON_CPU
from support.workload import TINY

# Each is large enough that its own cost shows beside that of a launch.
SIZES = {"rows": 100_000, "steps": 400, "actors": 3, "groups a step": 200}


def settings_for(folder: Path, what: str, size: int) -> list[str]:
    rows = size if what == "rows" else 1000
    replace(TINY, groups_per_step=rows).write_prompts(folder / "prompts.jsonl", 1)
    return {
        "rows": ["train.steps=1"],
        "steps": [f"train.steps={size}"],
        "actors": ["train.steps=20", f"rollout.count={size}", f"train.groups_per_step={8 * size}"],
        "groups a step": ["train.steps=10", f"train.groups_per_step={size}"],
    }[what]


def cost(folder: Path, what: str, size: int) -> tuple[Figure, Figure]:
    """From launch to exit."""
    settings = [*ON_CPU, *settings_for(folder, what, size)]
    name = f"{what[:4]}-{size}"
    start = time.perf_counter()
    if TINY.start_sluice(folder, f"time-{name}", *settings).wait() != 0:
        sys.exit("the trial failed")
    seconds = time.perf_counter() - start
    memory = peak_gigabytes(TINY.start_sluice(folder, f"memory-{name}", *settings))
    return Figure(f"{size:,}:", [seconds]), Figure(f"{size:,}:", [memory], "GB")


def compare() -> Iterator[Ratio]:
    with scratch() as folder:
        TINY.write_model(folder / "model")
        for what, size in SIZES.items():
            small, large = cost(folder, what, size), cost(folder, what, 10 * size)
            for kind, top, bottom in zip(("time", "memory"), large, small, strict=True):
                yield Ratio(f"Ten times the {what}, {kind}", top, bottom, at_most=10)


if __name__ == "__main__":
    report(compare())

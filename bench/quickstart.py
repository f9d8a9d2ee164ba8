"""Runs the quickstart on five seeds: each must end at a reward of 0.9 within 60 s of its launch."""

import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

from support.trials import CONFIGS, run_trial

TARGET_SECONDS = 60
WINDOW = 10


def meets_target(seed: int, runs: str) -> bool:
    trial = Path(runs, "quickstart", str(seed))
    start = time.perf_counter()
    rows = run_trial(CONFIGS / "quickstart.yaml", trial, f"seed={seed}", quiet=True)
    seconds = time.perf_counter() - start
    rewards = [row["reward"] for row in rows]
    first, last = rewards[0], fmean(rewards[-WINDOW:])
    print(f"seed {seed}: reward {first:.2f} to {last:.2f} in {seconds:.1f} s")
    return first < 0.5 and last >= 0.9 and seconds <= TARGET_SECONDS


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        results = [meets_target(seed, folder) for seed in range(1, 6)]
    sys.exit(not all(results))

"""Trains configs/calculator.yaml with three seeds, and shows its held-out reward and its time."""

import json
import sys
import time

from support.measure import scratch
from support.trials import CONFIGS, run_trial

LEAST_GAIN, MOST_MINUTES = 0.3, 15


def main() -> None:
    """Arguments are passed on as overrides."""
    missed = False
    for seed in range(3):
        with scratch() as runs:
            trial, start = runs / "calculator" / "bench", time.monotonic()
            run_trial(CONFIGS / "calculator.yaml", trial, f"seed={seed}", *sys.argv[1:], quiet=True)
            minutes = (time.monotonic() - start) / 60
            rows = map(json.loads, (trial / "eval.jsonl").read_text().splitlines())
            rewards = [row["reward"] for row in rows]
        holds = rewards[-1] - rewards[0] >= LEAST_GAIN and minutes <= MOST_MINUTES
        missed |= not holds
        curve = ", ".join(f"{reward:.2f}" for reward in rewards)
        verdict = "holds" if holds else "MISSED"
        print(
            f"seed {seed}: held-out reward {curve} in {minutes:.1f} minutes: {verdict}", flush=True
        )
    sys.exit(missed)


if __name__ == "__main__":
    main()

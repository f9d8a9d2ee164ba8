"""Runs the three stages of docs/recipe.md, and shows each one's held-out accuracy and its time."""

import json
import sys
import time

from support.measure import scratch
from support.trials import CONFIGS, run_trial


def main() -> None:
    """Arguments are passed on as overrides."""
    missed = False
    with scratch() as runs:
        for stage in ("sft", "grpo", "distill"):
            trial, start = runs / "recipe" / stage, time.monotonic()
            run_trial(CONFIGS / "recipe" / f"{stage}.yaml", trial, *sys.argv[1:], quiet=True)
            minutes = (time.monotonic() - start) / 60
            lines = (trial / "eval.jsonl").read_text().splitlines()
            before, after = (json.loads(line)["reward"] for line in lines)
            missed |= after <= before
            verdict = "holds" if after > before else "MISSED"
            print(
                f"{stage}: from {before:.3f} to {after:.3f} in {minutes:.1f} minutes: {verdict}",
                flush=True,
            )
    sys.exit(missed)


if __name__ == "__main__":
    main()

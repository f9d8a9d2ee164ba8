"""Measures how long a checkpoint of the 135M model holds training up.

The steps are short, so that the next update comes while the checkpoint is still being written. The
whole cost, the cores that the writing takes included, is what a trial with checkpoints needs beyond
the same trial without.
"""

import sys
import tempfile
from pathlib import Path

from support.workload import REFERENCE

TARGET_SECONDS = 1
EVERY = 4
CHECKPOINTS = 4
STEPS = EVERY * (CHECKPOINTS + 1)  # The last step's checkpoint has no training to hold up.
SHORT = [f"train.steps={STEPS}", "train.groups_per_step=1", "sampling.max_new_tokens=16"]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        REFERENCE.write_model(folder / "model")
        REFERENCE.write_prompts(folder / "prompts.jsonl", STEPS)
        plain, dtype = REFERENCE.run_sluice(folder, "plain", *SHORT, "checkpoint.every=1000")
        saved, _ = REFERENCE.run_sluice(folder, "saved", *SHORT, f"checkpoint.every={EVERY}")

    without, with_them = (sum(row["step_time"] for row in rows[EVERY:]) for rows in (plain, saved))
    waits = [
        sum(row["checkpoint_wait"] for row in saved[first : first + EVERY])
        for first in range(EVERY, STEPS, EVERY)
    ]
    cost = (with_them - without) / CHECKPOINTS
    print(f"A step takes {without / (STEPS - EVERY):.2f} s in {dtype}")
    print("The learner waited", ", ".join(f"{wait:.2f}" for wait in waits), "s for checkpoints")
    print(f"In all, each cost {cost:.2f} s; the target is {TARGET_SECONDS} s")
    sys.exit(max(cost, *waits) >= TARGET_SECONDS)


if __name__ == "__main__":
    main()

"""In the addition example at lr 1e-5, a bfloat16 update must send under 5% of the model's bytes."""

import re
import sys
import tempfile
from pathlib import Path
from statistics import fmean

from support.trials import CONFIGS, run_trial

TARGET = 0.05
SETTINGS = ["train.lr=1e-5", "train.schedule=constant", "train.steps=17", "model.dtype=bfloat16"]


def main() -> None:
    """Arguments are passed on as overrides."""
    with tempfile.TemporaryDirectory() as runs:
        trial = Path(runs, "addition", "bench")
        run_trial(
            CONFIGS / "addition.yaml",
            trial,
            *SETTINGS,
            "generation.transport=stream",
            *sys.argv[1:],
        )
        log = (trial / "logs" / "generation-0.log").read_text()
    sizes = re.findall(r"came in (\d+) bytes, for (\d+)", log)
    first, *updates = (int(sent) / int(whole) for sent, whole in sizes)
    print(
        f"The first version took {first:.1%} of the model's bytes. {len(updates)} updates took"
        f" {min(updates):.2%} to {max(updates):.2%}, and {fmean(updates):.2%} on average"
    )
    sys.exit(max(updates) >= TARGET)


if __name__ == "__main__":
    main()

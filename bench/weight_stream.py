"""In the addition example at lr 1e-5, a bfloat16 update must send under 5% of the model's bytes."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean

ROOT = Path(__file__).resolve().parent.parent
TARGET = 0.05
SETTINGS = ["train.lr=1e-5", "train.schedule=constant", "train.steps=17", "model.dtype=bfloat16"]


def main() -> None:
    """Arguments are passed on as overrides."""
    command = [ROOT / "scripts/sluice", "run", ROOT / "configs/addition.yaml", "trial=bench"]
    with tempfile.TemporaryDirectory() as runs:
        subprocess.run(
            [*command, *SETTINGS, "generation.transport=stream", *sys.argv[1:]],
            env=os.environ | {"SLUICE_RUNS": runs},
            check=True,
        )
        log = Path(runs, "addition/bench/logs/generation-0.log").read_text()
    sizes = re.findall(r"came in (\d+) bytes, for (\d+)", log)
    first, *updates = (int(sent) / int(whole) for sent, whole in sizes)
    print(
        f"The first version took {first:.1%} of the model's bytes. {len(updates)} updates took"
        f" {min(updates):.2%} to {max(updates):.2%}, and {fmean(updates):.2%} on average"
    )
    sys.exit(max(updates) >= TARGET)


if __name__ == "__main__":
    main()

"""The wheel's `sluice` command."""

import os
import sys
from pathlib import Path


def main() -> None:
    """Becomes the C++ program, and tells it of the Python that it was installed with."""
    os.environ.setdefault("SLUICE_PYTHON", sys.executable)
    program = Path(__file__).with_name("bin") / "sluice"
    os.execv(program, [str(program), *sys.argv[1:]])

"""The wheel's `sluice` command."""

import os
import sys
from pathlib import Path


def main() -> None:
    """Replaces this process with the C++ program, and tells it which Python to use."""
    os.environ.setdefault("SLUICE_PYTHON", sys.executable)
    program = Path(__file__).with_name("bin") / "sluice"
    os.execv(program, [str(program), *sys.argv[1:]])

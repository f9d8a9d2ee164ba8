"""Finds and runs the C++ program, which is the `sluice` command."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from .errors import SluiceError, error_for

BUNDLED = Path(__file__).with_name("bin") / "sluice"  # Only a wheel has it.


def program() -> str:
    if found := shutil.which(BUNDLED) or shutil.which("sluice"):
        return str(found)
    raise SluiceError("the `sluice` command is not on the PATH. Install Sluice with pip")


def environment() -> dict[str, str]:
    """A wheel's program uses the Python that the wheel is installed in."""
    return ({"SLUICE_PYTHON": sys.executable} if BUNDLED.exists() else {}) | dict(os.environ)


def output_of(*arguments: str | os.PathLike[str]) -> str:
    """Runs a command to its end, and raises its error. Ctrl-C reaches only this process."""
    result = subprocess.run(
        [program(), *arguments],
        env=environment(),
        capture_output=True,
        encoding="utf-8",
        start_new_session=True,
    )
    if result.returncode != 0:
        raise error_for(result.returncode, result.stderr or result.stdout)
    return result.stdout


def main() -> None:
    """Replaces this process with the program. This is the wheel's `sluice` command."""
    os.execve(BUNDLED, [str(BUNDLED), *sys.argv[1:]], environment())

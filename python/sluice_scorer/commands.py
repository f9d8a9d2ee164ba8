"""Runs an agent that is a command. It reads its row as JSON, and prints its reward last."""

from __future__ import annotations

import json
import math
import os
import selectors
import shutil
import subprocess
import sys
import tempfile
from typing import Any

from .loading import BadFunctionError

TAIL_BYTES = 2000
POLL_SECONDS = 0.05
LABEL = "reward:"
UNLABELLED = (
    "task.agent: the number that the command printed last is not added to task.reward. If it is a"
    f" reward, print {LABEL!r} before it"
)


class CommandFailedError(BadFunctionError):
    """The command exited with a status other than 0."""


def check_command(command: list[str], folder: str) -> None:
    program = os.path.join(folder, command[0]) if os.sep in command[0] else command[0]
    if shutil.which(program) is None:
        where = f"in {folder}" if os.sep in command[0] else "on the PATH"
        raise BadFunctionError(f"there is no such program {where}, or it is not executable")


def run_command(
    command: list[str], row: dict[str, Any], folder: str, *, has_rewards: bool
) -> dict[str, Any]:
    """Returns the reply. Beside task.reward, a bare number may well be the model's answer."""
    with tempfile.TemporaryFile() as given:
        given.write(f"{json.dumps(row, default=str)}\n".encode())
        given.seek(0)
        pipe = subprocess.PIPE
        process = subprocess.Popen(command, cwd=folder, stdin=given, stdout=pipe, stderr=pipe)
    output, errors = log_output(process)
    if process.returncode != 0:
        status = process.returncode if process.returncode > 0 else 128 - process.returncode
        last = errors.rpartition("\n")[2]
        raise CommandFailedError(
            f"it exited with status {status}" + (f": {last}\n{errors}" if errors else "")
        )
    line = output.rpartition("\n")[2]
    is_labelled = line.startswith(LABEL)
    try:
        reward = float(line.removeprefix(LABEL))
    except ValueError:
        reward = math.nan
    if has_rewards and not is_labelled:
        return {"result": None, "warning": UNLABELLED if math.isfinite(reward) else ""}
    if not math.isfinite(reward):
        raise BadFunctionError(f"the last line that it printed is {line!r:.80}, not a reward")
    return {"result": reward}


def log_output(process: subprocess.Popen[bytes]) -> list[str]:
    """Copies both outputs to the log, and returns the end of each.

    A child of the command may keep the pipes open, so reading stops once the command has exited.
    """
    assert process.stdout and process.stderr
    tails = {process.stdout.fileno(): b"", process.stderr.fileno(): b""}
    with selectors.DefaultSelector() as selector:
        for pipe in tails:
            selector.register(pipe, selectors.EVENT_READ)
        has_exited = False
        while selector.get_map() and not has_exited:
            has_exited = process.poll() is not None  # One more round then empties the pipes.
            for ready, _ in selector.select(0 if has_exited else POLL_SECONDS):
                if chunk := os.read(ready.fd, 1 << 20):
                    sys.stderr.buffer.write(chunk)
                    sys.stderr.flush()
                    tails[ready.fd] = (tails[ready.fd] + chunk)[-TAIL_BYTES:]
                else:
                    selector.unregister(ready.fd)
    process.wait()
    return [tail.decode(errors="replace").strip() for tail in tails.values()]

"""Runs `sluice run` or `sluice resume` as a child process."""

import contextlib
import ctypes
import os
import signal
import subprocess
import tempfile
from pathlib import Path

from .command import environment, program
from .errors import error_for

PR_SET_PDEATHSIG = 1
POLL_SECONDS = 0.02


class Launcher:
    def __init__(self, arguments: list[str], *, outlives_us: bool) -> None:
        """Unless it `outlives_us`, the trial saves and stops when the calling thread ends."""
        prctl = ctypes.CDLL(None).prctl
        # A pipe would fill up while nobody reads it.
        self.output = tempfile.TemporaryFile()  # noqa: SIM115
        self.bytes_shown = 0
        self.process = subprocess.Popen(
            [program(), *arguments],
            env=environment(),
            stdin=subprocess.PIPE,
            stdout=self.output,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # Otherwise it would get each Ctrl-C twice.
            preexec_fn=None if outlives_us else lambda: prctl(PR_SET_PDEATHSIG, signal.SIGTERM),
        )
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError), self.process.stdin as pipe:
            pipe.write(b"{}")  # A launch without a config file reads this as an empty one.

    def has_ended(self, within: float = 0) -> bool:
        try:
            self.process.wait(within)
        except subprocess.TimeoutExpired:
            return False
        return True

    def wait_for_lock(self, folder: Path) -> None:
        """Returns once it holds the trial, or has ended. By then it has checked the settings."""
        while not self.has_ended(POLL_SECONDS):
            with contextlib.suppress(FileNotFoundError):
                if (folder / "lock").read_text().startswith(f"process {self.process.pid} "):
                    return

    def interrupt(self) -> None:
        """The first call makes the trial save and stop, and the second makes it stop at once."""
        self.process.send_signal(signal.SIGINT)

    def read_from(self, offset: int) -> bytes:
        descriptor = self.output.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size - offset, offset)

    def new_lines(self) -> list[str]:
        """Returns the whole lines that it has printed since the last call, up to any error."""
        unread = self.read_from(self.bytes_shown)
        whole = unread[: unread.rfind(b"\n") + 1]
        error_start = (b"\n" + whole).find(b"\nsluice: ")
        shown = whole if error_start < 0 else whole[:error_start]
        self.bytes_shown += len(shown)
        return shown.decode(errors="replace").splitlines()

    def check(self) -> None:
        """Raises the error with which it has ended, if any."""
        if status := self.process.poll():
            lines = self.read_from(0).decode(errors="replace").splitlines()
            has_error = any(line.startswith("sluice: ") for line in lines)
            raise error_for(status, "\n".join(lines if has_error else lines[-2:]))

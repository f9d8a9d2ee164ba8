"""Decides whether the memory has room for one more process of a user's code."""

import asyncio
import contextlib
import re
import time
from collections.abc import Iterator

# A process's size counts as settled once this long has passed without a new call or any growth.
SETTLING_SECONDS = 0.5
LEAST_GROWTH = 8 << 20  # A rise of fewer bytes than this does not count as growth.
SPARE_SHARE = 0.1  # This fraction of the host's memory is left to everything else.


class PoolMemory:
    """Assumes that each process needs as much as the largest, since all load the same code."""

    def __init__(self, budget: float) -> None:
        self.budget = budget
        self.starting = 0
        # Maps each process to the pid that runs the user's code.
        self.processes: dict[asyncio.subprocess.Process, int] = {}
        self.size = 0  # The most bytes that any one process has been seen to use.
        self.has_answered = False
        self.last_activity = 0.0

    def add(self, process: asyncio.subprocess.Process, pid: int) -> None:
        self.processes[process] = pid
        self.measure(process)

    @contextlib.contextmanager
    def starting_one(self) -> Iterator[None]:
        self.starting += 1
        try:
            yield
        finally:
            self.starting -= 1

    def note_call(self) -> None:
        self.last_activity = time.monotonic()

    def count(self) -> int:
        self.processes = {
            each: pid for each, pid in self.processes.items() if each.returncode is None
        }
        return len(self.processes) + self.starting

    def largest(self) -> int:
        for process in self.processes:
            self.measure(process)
        return self.size

    def measure(self, process: asyncio.subprocess.Process) -> None:
        pids = {process.pid, self.processes.get(process, process.pid)}
        size = sum(bytes_in(f"/proc/{pid}/status", "RssAnon") for pid in pids)
        if size > self.size + LEAST_GROWTH:
            self.last_activity = time.monotonic()
        self.size = max(self.size, size)

    def may_start(self) -> bool:
        """Returns whether another process fits.

        Code may load a model in its first call, so processes start one by one until a call ends.
        """
        if self.count() == 0:
            return True
        size = self.largest()
        is_settled = not self.starting and time.monotonic() > self.last_activity + SETTLING_SECONDS
        if not (self.has_answered or is_settled):
            return False
        return (self.count() + 1) * size <= self.budget and (self.starting + 1) * size <= spare()

    def should_shrink(self, process: asyncio.subprocess.Process) -> bool:
        """Returns whether to end a process that has just answered, because the pool is too big.

        Processes may have been started before their memory grew.
        """
        self.measure(process)
        self.has_answered = True
        return self.count() - self.starting > 1 and self.count() * self.size > self.budget


def spare() -> float:
    meminfo = "/proc/meminfo"
    return bytes_in(meminfo, "MemAvailable") - SPARE_SHARE * bytes_in(meminfo, "MemTotal")


def bytes_in(file: str, field: str) -> int:
    """Returns a field of a file in /proc, or 0 if the file's process has just ended."""
    # This runs after every call. A Path would intern its parts each time, which makes Python's
    # table of interned strings grow.
    with contextlib.suppress(OSError), open(file) as lines:
        if found := re.search(rf"^{field}:\s+(\d+) kB", lines.read(), re.MULTILINE):
            return int(found[1]) << 10
    return 0

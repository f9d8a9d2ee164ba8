"""Decides whether the memory has room for one more process of a user's code."""

import asyncio
import contextlib
import re
import time
from collections.abc import Iterator
from pathlib import Path

SETTLING_SECONDS = 0.5
LEAST_GROWTH = 8 << 20
SPARE_SHARE = 0.1  # Of the host's memory, which is left to everything else.


class PoolMemory:
    """Each process is taken to need as much as the largest has, since each loads the same model."""

    def __init__(self, budget: float) -> None:
        self.budget = budget
        self.starting = 0
        self.processes: dict[
            asyncio.subprocess.Process, int
        ] = {}  # With the pid that runs the code.
        self.size = 0
        self.has_answered = False
        self.unsettled_at = 0.0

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
        self.unsettled_at = time.monotonic()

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
            self.unsettled_at = time.monotonic()
        self.size = max(self.size, size)

    def may_start(self) -> bool:
        """Code may load its model in its first call, so until one ends they start one by one."""
        if self.count() == 0:
            return True
        size = self.largest()
        is_settled = not self.starting and time.monotonic() > self.unsettled_at + SETTLING_SECONDS
        if not (self.has_answered or is_settled):
            return False
        return (self.count() + 1) * size <= self.budget and (self.starting + 1) * size <= spare()

    def should_end(self, process: asyncio.subprocess.Process) -> bool:
        """Call it when a process has answered. Others may have started before they grew."""
        self.measure(process)
        self.has_answered = True
        return self.count() - self.starting > 1 and self.count() * self.size > self.budget


def spare() -> float:
    meminfo = "/proc/meminfo"
    return bytes_in(meminfo, "MemAvailable") - SPARE_SHARE * bytes_in(meminfo, "MemTotal")


def bytes_in(file: str, field: str) -> int:
    with contextlib.suppress(OSError):  # The process has just ended.
        if found := re.search(rf"^{field}:\s+(\d+) kB", Path(file).read_text(), re.MULTILINE):
            return int(found[1]) << 10
    return 0

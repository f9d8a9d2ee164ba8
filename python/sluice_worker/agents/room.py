"""Decides when the host has room for one more episode in a process of its own."""

import asyncio
import contextlib
import math
import os
import time
from collections.abc import Iterator

import psutil

from ..processes.pool_memory import spare

POLL_SECONDS = 0.1
MEASURE_SECONDS = 5  # Measuring is slow, so it is done at most this often.


class Room:
    """Starts only as many episodes at a time as there are cores, and only while memory lasts.

    An episode is starting until its first call, by which time it has usually loaded what it needs.
    Every episode is assumed to need as much memory as the largest that was measured.
    """

    def __init__(self, budget: float) -> None:
        self.budget = budget
        self.starting = asyncio.Semaphore(len(os.sched_getaffinity(0)))
        self.running = 0
        self.size = 0
        self.measured = -math.inf

    async def wait_for_memory(self) -> None:
        while self.running and (
            (self.running + 1) * self.size > self.budget or spare() < self.size
        ):
            await asyncio.sleep(POLL_SECONDS)

    @contextlib.contextmanager
    def occupied(self) -> Iterator[None]:
        self.running += 1
        try:
            yield
        finally:
            self.running -= 1

    def measure(self, guard: int) -> None:
        if time.monotonic() < self.measured + MEASURE_SECONDS:
            return
        with contextlib.suppress(psutil.Error):
            family = [psutil.Process(guard), *psutil.Process(guard).children(recursive=True)]
            self.size = max(self.size, sum(each.memory_full_info().uss for each in family))
            self.measured = time.monotonic()

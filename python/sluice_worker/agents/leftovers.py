"""Watches for processes that ended episodes have left behind."""

import contextlib
import math
import time

import psutil

POLL_SECONDS = 0.2
MOST_LEFTOVERS = 8


class Leftovers:
    """Finds the processes under a shared runner that no running episode can have started."""

    def __init__(self, guard: int) -> None:
        self.guard = guard
        self.permanent = self.descendants()  # The runner, and what the agent's file has started.
        self.first_seen: dict[int, float] = {}
        self.looked = -math.inf

    def descendants(self) -> set[int]:
        with contextlib.suppress(psutil.Error):
            return {each.pid for each in psutil.Process(self.guard).children(recursive=True)}
        return set()

    def may_exist(self) -> bool:
        return bool(self.descendants() - self.permanent)

    def are_many(self, oldest_start: float) -> bool:
        """`oldest_start` is when the oldest running episode began. A few may be meant to stay."""
        if (now := time.monotonic()) > self.looked + POLL_SECONDS:
            others = self.descendants() - self.permanent
            self.first_seen = {pid: self.first_seen.get(pid, now) for pid in others}
            self.looked = now
        return sum(seen < oldest_start for seen in self.first_seen.values()) > MOST_LEFTOVERS

"""Holds this worker's calls of a reward within its quota, its share of the reward's max_concurrent.

The supervisor sets the quotas. actors/supervisor/call_quotas.h explains how.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from .deadlines import TICK_SECONDS

if TYPE_CHECKING:  # The checks before a run use this module, and need no ZeroMQ.
    from .link import Link


@dataclass
class CallLimit:
    limit: int  # For the whole trial.
    quota: int
    running: int = 0
    waiting: list[asyncio.Future[None]] = field(default_factory=list)  # In order of arrival.

    @contextlib.asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        """The caller must not be cancelled while it waits."""
        self.waiting.append(admitted := asyncio.get_running_loop().create_future())
        self.admit()
        await admitted
        try:
            yield
        finally:
            self.running -= 1
            self.admit()

    def admit(self) -> None:
        while self.waiting and self.running < self.quota:
            self.running += 1
            self.waiting.pop(0).set_result(None)


class CallLimits:
    """Has a CallLimit for each function's name. Before a run, no other worker needs a share."""

    def __init__(self, request: dict[str, Any], rewards: list[dict[str, Any]]) -> None:
        self.start = request.get("start")
        self.processes = request["config"]["task"]["reward_processes"]
        self.quota_number = 0
        self.limits: dict[str, CallLimit] = {}
        limited = [each for each in rewards if "max_concurrent" in each]
        # If a function is named with several limits, the lowest holds.
        for reward in sorted(limited, key=lambda each: each["max_concurrent"]):
            limit = reward["max_concurrent"]
            quota = limit if self.start is None else 0
            self.limits.setdefault(name_of(reward["function"]), CallLimit(limit, quota))

    def slot(self, function: str) -> contextlib.AbstractAsyncContextManager[None]:
        limit = self.limits.get(name_of(function))
        return limit.slot() if limit else contextlib.nullcontext()

    async def take_quota(self, _recovery: int, body: dict[str, Any], _arrays: list[bytes]) -> None:
        if body["start"] != self.start or body["number"] <= self.quota_number:
            return
        self.quota_number = body["number"]
        for name, limit in self.limits.items():
            limit.quota = body["calls"].get(name, 0)
            limit.admit()

    async def report_demand(self, link: "Link") -> None:
        while self.limits:
            rewards = {
                name: {
                    "limit": each.limit,
                    "wanted": min(each.running + len(each.waiting), self.processes),
                    "running": each.running,
                }
                for name, each in self.limits.items()
            }
            link.send("call_demand", 0, {"quota_number": self.quota_number, "rewards": rewards})
            await asyncio.sleep(TICK_SECONDS)


def name_of(function: str) -> str:
    """Leaves out the file's path, which may differ from host to host."""
    return function.rpartition(":")[2]

"""Calls one reward function on a group, with retries, and finds the samples that make it fail."""

import asyncio
import random
from dataclasses import dataclass, field
from typing import Any

from sluice_scorer.calling import Group, Outcome, Sample

from .call_limits import CallLimits
from .logs import log
from .processes.pool import Pool

FIRST_BACKOFF_SECONDS = 1
LONGEST_BACKOFF_SECONDS = 60

Reply = dict[str, Any]


@dataclass
class Result:
    """The result of one reward function on one group."""

    outcomes: list[Outcome] = field(default_factory=list)
    extras: list[dict[str, Any]] = field(default_factory=list)  # What it logged of each sample.
    logged: dict[str, list[float]] = field(default_factory=dict)
    retries: int = 0


@dataclass
class RewardCalls:
    """The calls of one reward for one group. `index` is the reward's place in the pool's list."""

    pool: Pool
    limits: CallLimits
    index: int
    reward: dict[str, Any]  # Its entry in the config.
    group: Group
    retries: int = 0

    async def run(self) -> Result:
        """If the call for the group fails, each sample is tried alone, to spare the others.

        A function may compare a group's samples, so the single calls only find the samples at
        fault. The other samples get their scores from one more joint call, or fail with that call.
        """
        samples = self.group["samples"]
        everyone = list(range(len(samples)))
        if self.pool.loaded["per_sample"][self.index]:
            alone = await asyncio.gather(*(self.ask([sample]) for sample in samples))
            return self.result_of([([i], reply) for i, reply in enumerate(alone)])
        whole = await self.ask(samples)
        if "result" in whole or whole.get("is_misused") or len(samples) == 1:
            return self.result_of([(everyone, whole)])
        # If the cause is an outage, retrying these too would multiply the load on the service.
        alone = await asyncio.gather(*(self.ask([sample], may_retry=False) for sample in samples))
        passed = [i for i, reply in enumerate(alone) if "result" in reply]
        if not passed:
            return self.result_of([(everyone, whole)])
        together = await self.ask([samples[i] for i in passed]) if passed[1:] else alone[passed[0]]
        failed = [([i], reply) for i, reply in enumerate(alone) if i not in passed]
        return self.result_of([(passed, together), *failed])

    async def ask(self, samples: list[Sample], *, may_retry: bool = True) -> Reply:
        """A call that waits for its retry leaves its slot to others."""
        request = {"function": self.index, "group": {**self.group, "samples": samples}}
        attempt = 0
        while True:
            async with self.limits.slot(self.reward["function"]):
                reply = await self.pool.call(request)
            is_final = "result" in reply or reply.get("is_misused") or not may_retry
            if is_final or attempt == self.reward.get("retries", 0):
                return reply
            # The random part keeps calls that failed together from coming back together.
            longest = min(FIRST_BACKOFF_SECONDS * 2**attempt, LONGEST_BACKOFF_SECONDS)
            seconds = random.uniform(longest / 2, longest)
            cause = reply["error"].splitlines()[0]
            log("warning", f"retrying {self.reward['function']} in {seconds:.1f}s: {cause}")
            await asyncio.sleep(seconds)
            attempt += 1
            self.retries += 1

    def result_of(self, replies: list[tuple[list[int], Reply]]) -> Result:
        """Each reply comes with the places of the samples that it is for."""
        count = len(self.group["samples"])
        result = Result([None] * count, [{}] * count, retries=self.retries)
        for places, reply in replies:
            for own, place in enumerate(places):
                if "result" in reply:
                    result.outcomes[place] = reply["result"][own]
                    result.extras[place] = reply["extras"][own]
                else:
                    result.outcomes[place] = reply["error"]
            for key, values in reply.get("metrics", {}).items():
                result.logged.setdefault(key, []).extend(values)
        return result

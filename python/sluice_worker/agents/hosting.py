"""Plays an agent's episode in a process, so that a crash or a hang costs only that episode."""

import asyncio
import contextlib
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ..deadlines import TICK_SECONDS
from .episode import AgentEpisode
from .leftovers import Leftovers
from .room import Room
from .runners import Runner, Runners

STARTING_SECONDS = 2  # An episode that has made no call by then no longer holds up the next.

Reply = dict[str, Any]


@dataclass
class SharedRunner:
    runner: Runner
    leftovers: Leftovers
    starts: dict[int, float] = field(default_factory=dict)  # When each running episode began.


class Hosting:
    def __init__(self, runners: Runners, request: dict[str, Any]) -> None:
        self.runners = runners
        self.max_seconds = request["episode_seconds"]
        self.room = Room(request.get("memory_bytes", math.inf))
        self.shared: SharedRunner | None = None
        self.starting = asyncio.Lock()
        self.deadlines: dict[AgentEpisode, asyncio.Future[Reply]] = {}

    async def keep_time(self) -> None:
        """Runs every episode's clock, which stands still while the episode waits for the model."""
        while True:
            start = time.monotonic()
            await asyncio.sleep(min(TICK_SECONDS, self.max_seconds))
            # A tick that took much longer than it should have was a pause of the whole job.
            passed = min(time.monotonic() - start, 2 * TICK_SECONDS)
            for episode, deadline in self.deadlines.items():
                episode.record.seconds += 0 if episode.is_waiting() else passed
                if episode.record.seconds >= self.max_seconds and not deadline.done():
                    late = f"it was stopped after {self.max_seconds:g}s (task.episode_timeout)"
                    deadline.set_result({"error": late})

    @contextlib.contextmanager
    def deadline_of(self, episode: AgentEpisode) -> Iterator[asyncio.Future[Reply]]:
        self.deadlines[episode] = asyncio.get_running_loop().create_future()
        try:
            yield self.deadlines[episode]
        finally:
            del self.deadlines[episode]

    async def play_alone(self, episode: AgentEpisode, order: dict[str, Any]) -> Reply:
        """Returns the runner's reply, or one with only an "error". Raises RunnerEndedError."""
        with contextlib.ExitStack() as stack:
            async with self.room.starting:
                await self.room.wait_for_memory()
                stack.enter_context(self.room.occupied())
                runner = await self.runners.start()
                stack.callback(runner.kill)
                runner.episodes = 1
                reply = runner.ask(order)[1]
                stack.callback(reply.cancel)
                deadline = stack.enter_context(self.deadline_of(episode))
                called = asyncio.create_task(episode.has_called.wait())
                stack.callback(called.cancel)
                await first_of(reply, deadline, called, timeout=STARTING_SECONDS)
                self.room.measure(runner.pid)
            await first_of(reply, deadline)
            result = (reply if reply.done() else deadline).result()
        self.runners.modules += result.get("modules", [])
        return result

    async def play_shared(self, episode: AgentEpisode, order: dict[str, Any]) -> Reply:
        """Does the same in a runner that has other episodes.

        Neither a thread nor one episode's children can be killed there. So a runner in which an
        episode may have left either behind is retired, and is killed once its others have ended.
        """
        async with self.starting:
            if self.shared is None or self.shared.runner.is_retired:
                runner = await self.runners.start()
                self.shared = SharedRunner(runner, Leftovers(runner.pid))
            shared = self.shared
        runner = shared.runner
        runner.episodes += 1
        number, reply = runner.ask(order)
        shared.starts[number] = time.monotonic()
        try:
            with self.deadline_of(episode) as deadline:
                await first_of(reply, deadline)
            if not reply.done():  # Another episode may have blocked the event loop.
                return deadline.result() | {"is_lost": True}
            runner.is_retired |= "error" in reply.result() and shared.leftovers.may_exist()
            return reply.result()
        finally:
            if reply.cancel():
                runner.is_retired = True
                runner.ask({"cancel": number})[1].cancel()
            runner.episodes -= 1
            del shared.starts[number]
            runner.is_retired |= shared.leftovers.are_many(
                min(shared.starts.values(), default=math.inf)
            )
            if runner.is_retired and runner.episodes == 0:
                runner.kill()


async def first_of(*futures: asyncio.Future[Any], timeout: float | None = None) -> None:
    await asyncio.wait(futures, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)

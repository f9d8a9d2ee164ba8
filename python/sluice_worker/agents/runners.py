"""The worker's side of the processes in which agents run. sluice_scorer/agents.py is their side.

An agent that takes its endpoint as arguments runs in a new interpreter, which can play any number
of episodes. Any other agent needs a process for each episode, so a fork server makes those quickly.
"""

import asyncio
import contextlib
import itertools
import json
import os
import pickle
import secrets
import signal
from collections.abc import AsyncIterator
from typing import Any

from ..deadlines import within
from ..errors import UserError
from ..processes.pool import MAX_REPLY_BYTES, LostError, Pool, Process, stop


class RunnerEndedError(Exception):
    """The runner ended with episodes in it. It has a status if it was not killed by Sluice."""

    def __init__(self, status: int | None, *, was_alone: bool) -> None:
        known = status is not None
        super().__init__(
            f"its process ended with status {status}" if known else "its process was lost"
        )
        self.is_episodes_fault = known and was_alone


class Runner:
    def __init__(
        self, pid: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.pid = pid  # This is the guard's, which keeps the connection open until it exits.
        self.writer = writer
        self.process: Process | None = None  # The guard, if the worker itself has started it.
        self.numbers = itertools.count()
        self.replies: dict[int, asyncio.Future[dict[str, Any]]] = {}
        self.episodes = 0
        self.is_retired = False  # If so, it gets no new episode, and is killed after its last.
        self.was_killed = False
        self.reading = asyncio.create_task(self.read(reader))

    def ask(self, request: dict[str, Any]) -> tuple[int, asyncio.Future[dict[str, Any]]]:
        """Returns the request's number and its reply, which may raise RunnerEndedError."""
        number, reply = next(self.numbers), asyncio.get_running_loop().create_future()
        if self.reading.done():
            reply.set_exception(RunnerEndedError(None, was_alone=False))
        else:
            self.replies[number] = reply
            self.writer.write(pickle.dumps(request | {"id": number}, protocol=4))
        return number, reply

    async def read(self, reader: asyncio.StreamReader) -> None:
        status = None
        with contextlib.suppress(ConnectionError):
            while line := await reader.readline():
                try:
                    message = json.loads(line)
                except ValueError:  # The runner died in the middle of a line.
                    continue
                status = message.get("status")
                if (reply := self.replies.pop(message.get("id"), None)) and not reply.done():
                    reply.set_result(message)
        self.is_retired = True
        self.writer.close()
        if self.process and not self.was_killed:
            status = await self.process.wait()
        for reply in self.replies.values():
            if not reply.done():
                reply.set_exception(RunnerEndedError(status, was_alone=self.episodes == 1))

    def kill(self) -> None:
        """Has the guard kill the runner, and every process that the runner started."""
        self.is_retired = self.was_killed = True
        if not self.reading.done():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGTERM)
                os.kill(self.pid, signal.SIGCONT)


class Runners:
    """Starts runners."""

    def __init__(self, request: dict[str, Any], setup: dict[str, Any], own: dict[str, str]) -> None:
        """`own` is the whole environment of the agent."""
        self.hosts = Pool(request, setup, "task.agent", own)
        self.fork_servers = Pool(request, setup | {"forks": True}, "task.agent", own)
        self.fork_server: Process | None = None
        self.busy = asyncio.Lock()
        self.address = f"\0sluice-agents-{secrets.token_hex(16)}"
        # A runner proves with its token that it is ours, since any user can reach the address.
        self.expected: dict[str, asyncio.Future[Runner]] = {}
        self.modules: list[str] = []  # The fork server has yet to import these.

    @property
    def can_share(self) -> bool:
        return bool(self.hosts.loaded["takes_endpoint"])

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Raises UserError if the agent cannot be loaded."""
        listener = await asyncio.start_unix_server(self.greet, self.address, limit=MAX_REPLY_BYTES)
        async with self.hosts:
            if not self.can_share:  # That process only served to check the agent.
                await stop(await self.hosts.reserve())
                self.modules += self.hosts.loaded["modules"]
            try:
                yield
            finally:
                listener.close()
                if self.fork_server:
                    await stop(self.fork_server)

    async def greet(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(ValueError, ConnectionError):
            token, pid = (await reader.readline()).decode().split()
            if (waiting := self.expected.get(token)) and not waiting.done():
                return waiting.set_result(Runner(int(pid), reader, writer))
        writer.close()  # A runner exits when its connection is closed.

    async def start(self) -> Runner:
        """Raises RunnerEndedError if the runner is lost before it is ready, or else UserError."""
        token = secrets.token_hex(16)
        connected = self.expected[token] = asyncio.get_running_loop().create_future()
        order = {"address": self.address, "token": token}
        try:
            # An exchange that was cancelled halfway would leave its reply to the next one.
            process = await asyncio.shield((self.spawn if self.can_share else self.fork)(order))
            runner: Runner = (await within(self.hosts.startup_seconds, connected))[0]
        except (LostError, TimeoutError):
            raise RunnerEndedError(None, was_alone=False) from None
        except asyncio.CancelledError:
            if connected.done() and not connected.cancelled():
                connected.result().kill()
            raise
        finally:
            del self.expected[token]
        runner.process = process
        return runner

    async def spawn(self, order: dict[str, Any]) -> Process | None:
        process = await self.hosts.reserve()
        assert process.stdin
        process.stdin.write(pickle.dumps(order, protocol=4))
        return process

    async def fork(self, order: dict[str, Any]) -> Process | None:
        async with self.busy:
            if self.fork_server is None or self.fork_server.returncode is not None:
                self.fork_server = await self.fork_servers.start()
            modules, self.modules = self.modules, []
            reply = await self.fork_servers.ask(
                self.fork_server, order | {"modules": modules}, is_starting=True
            )
        if "error" in reply:
            raise UserError(reply["error"])
        return None

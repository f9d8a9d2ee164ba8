"""The worker's side of the processes in which agents run. sluice_scorer/agents.py is their side.

A fork server has imported the user's agent, and forks a runner on request. A runner plays either
one episode, or any number at once if the agent takes its endpoint as arguments.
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
from ..processes.pool import MAX_REPLY_BYTES, LostError, Pool, Process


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
        self.numbers = itertools.count()
        self.replies: dict[int, asyncio.Future[dict[str, Any]]] = {}
        self.episodes = 0
        self.is_retired = False  # If so, it gets no new episode, and is killed after its last.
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
        for reply in self.replies.values():
            if not reply.done():
                reply.set_exception(RunnerEndedError(status, was_alone=self.episodes == 1))

    def kill(self) -> None:
        """Has the guard kill the runner, and every process that the runner started."""
        self.is_retired = True
        if not self.reading.done():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGTERM)
                os.kill(self.pid, signal.SIGCONT)


class ForkServer:
    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.address = f"\0sluice-agents-{secrets.token_hex(16)}"
        self.process: Process | None = None
        self.busy = asyncio.Lock()
        # A runner proves with its token that it is ours, since any user can reach the address.
        self.expected: dict[str, asyncio.Future[Runner]] = {}
        # Episodes imported these modules late. The fork server imports them for later episodes.
        self.modules: list[str] = []

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Raises UserError if the agent cannot be loaded."""
        listener = await asyncio.start_unix_server(self.greet, self.address, limit=MAX_REPLY_BYTES)
        async with self.pool:
            try:
                yield
            finally:
                listener.close()
                if self.process:
                    self.pool.idle.put_nowait(self.process)

    async def greet(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(ValueError, ConnectionError):
            token, pid = (await reader.readline()).decode().split()
            if (waiting := self.expected.get(token)) and not waiting.done():
                return waiting.set_result(Runner(int(pid), reader, writer))
        writer.close()  # A runner exits when its connection is closed.

    async def fork(self) -> Runner:
        """Raises RunnerEndedError if the fork server is lost, and the next call then starts one."""
        token = secrets.token_hex(16)
        self.expected[token] = asyncio.get_running_loop().create_future()
        runner = self.expected[token]
        try:
            # An exchange that was cancelled halfway would leave its reply to the next one.
            await asyncio.shield(self.order({"address": self.address, "token": token}))
            return (await within(self.pool.startup_seconds, runner))[0]
        except (LostError, TimeoutError):
            raise RunnerEndedError(None, was_alone=False) from None
        except asyncio.CancelledError:
            if runner.done() and not runner.cancelled():
                runner.result().kill()
            raise
        finally:
            del self.expected[token]

    async def order(self, request: dict[str, Any]) -> None:
        async with self.busy:
            if self.process is None or self.process.returncode is not None:
                self.process = await self.pool.reserve()
            modules, self.modules = self.modules, []
            reply = await self.pool.ask(
                self.process, request | {"modules": modules}, is_starting=True
            )
        if "error" in reply:
            raise UserError(reply["error"])

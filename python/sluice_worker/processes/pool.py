"""A pool of processes for a user's code, which grows as needed while memory allows.

Each call runs under a deadline.
"""

import asyncio
import contextlib
import json
import math
import os
import pickle
import signal
import sys
import time
import uuid
from pathlib import Path
from typing import Any

from ..deadlines import within
from ..errors import UserError
from .pool_memory import PoolMemory

SCORER = Path(__file__).parents[2] / "run_scorer.py"
MAX_REPLY_BYTES = 64 << 20
SHORTEST_WAIT = 0.02
ATTEMPTS = 3  # A call is tried at most this many times if its process keeps dying.
MEMORY_POLL_SECONDS = 0.1  # A call that waits for room checks the memory this often.

Process = asyncio.subprocess.Process


class LostError(Exception):
    """The process timed out or died. It is gone, with all the processes that it started."""


class DiedError(LostError):
    """The process died, perhaps not because of the call, as in an out-of-memory kill."""


class Pool:
    def __init__(
        self, request: dict[str, Any], setup: dict[str, Any], key: str, variables: dict[str, str]
    ) -> None:
        """`key` is the config key that names the code, and `variables` is its whole environment."""
        task = request["config"]["task"]
        self.python = task["python"] or sys.executable
        self.setup = setup | {
            "import_folder": task["import_folder"],
            "lists_files": "inputs" not in request,  # Only the checks before a run need the list.
        }
        self.variables = variables
        self.key = key
        self.call_seconds = request["reward_seconds"]
        self.startup_seconds = request["startup_seconds"]
        # Each call holds a slot, which limits how many calls run at once.
        self.call_slots = asyncio.Semaphore(task["reward_processes"])
        self.idle: asyncio.Queue[Process] = asyncio.Queue()
        self.memory = PoolMemory(request.get("memory_bytes", math.inf))
        # A call waits this many seconds for an idle process before it starts another process.
        self.wait_budget = SHORTEST_WAIT
        # A process's report on the loaded code, set once the pool is open.
        self.loaded: dict[str, Any] = {}

    async def __aenter__(self) -> None:
        """Raises UserError if the functions cannot be loaded."""
        self.idle.put_nowait(await self.start())

    async def __aexit__(self, *_: object) -> None:
        while not self.idle.empty():
            await stop(self.idle.get_nowait())

    async def call(self, request: dict[str, Any], attempts: int = ATTEMPTS) -> dict[str, Any]:
        """Returns the process's reply, or a reply with only an "error". A death is retried."""
        async with self.call_slots:
            for _ in range(attempts):
                try:
                    return await self.attempt(request)
                except (LostError, UserError) as error:
                    failure = str(error)
                    if not isinstance(error.__cause__ or error, DiedError):
                        break
            return {"error": failure}

    async def attempt(self, request: dict[str, Any]) -> dict[str, Any]:
        process = await self.acquire()
        self.memory.note_call()
        reply = await self.ask(process, request)
        if self.memory.should_shrink(process):  # The processes have outgrown their memory budget.
            await stop(process)
        else:
            self.idle.put_nowait(process)
        return reply

    async def ask(
        self, process: Process, request: dict[str, Any], *, is_starting: bool = False
    ) -> dict[str, Any]:
        if is_starting:
            return await exchange(process, request, self.startup_seconds, "deadlines.startup")
        return await exchange(process, request, self.call_seconds, "task.reward_timeout")

    async def reserve(self) -> Process:
        """Takes a process for many calls, without waiting for a busy one. Return it to `idle`."""
        while not self.idle.empty():
            if (process := self.idle.get_nowait()).returncode is None:
                return process
        return await self.start()

    async def acquire(self) -> Process:
        """Takes an idle process, or starts one if none becomes idle soon and memory allows."""
        begun = time.monotonic()
        process = await self.idle_within(self.wait_budget)
        while process is None:
            if self.memory.may_start():
                return await self.start()
            process = await self.idle_within(MEMORY_POLL_SECONDS)
        # Each wait shortens the next one. Otherwise, the pool would never grow for a reward that is
        # slightly quicker than a process's startup.
        if (waited := time.monotonic() - begun) > SHORTEST_WAIT:
            self.wait_budget = max(SHORTEST_WAIT, self.wait_budget - waited)
        return process

    async def idle_within(self, seconds: float) -> Process | None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while (process := await self.idle.get()).returncode is not None:
                    pass  # This process died while it was idle.
            return process
        return None

    async def start(self) -> Process:
        with self.memory.starting_one():
            process = await self.load()
        self.memory.add(process, self.loaded["pid"])
        return process

    async def load(self) -> Process:
        begun = time.monotonic()
        pipe = asyncio.subprocess.PIPE
        try:
            process = await asyncio.create_subprocess_exec(
                self.python,
                SCORER,
                stdin=pipe,
                stdout=pipe,
                env=self.variables,
                limit=MAX_REPLY_BYTES,
                start_new_session=True,
            )
        except OSError as error:
            raise UserError(f"task.python: cannot run {self.python}: {error.strerror}") from None
        try:
            reply = await exchange(process, self.setup, self.startup_seconds, "deadlines.startup")
        except LostError as error:
            raise UserError(f"{self.key}: while importing it in {self.python}, {error}") from error
        if "error" in reply:
            await stop(process)
            raise UserError(reply["error"])
        self.loaded = reply
        # A call should wait for a busy process only as long as it takes to start a new one.
        self.wait_budget = max(SHORTEST_WAIT, time.monotonic() - begun)
        return process


async def exchange(process: Process, request: Any, seconds: float, key: str) -> dict[str, Any]:
    """Sends a request, and returns the reply with the "seconds" that it took."""
    assert process.stdin and process.stdout
    name = uuid.uuid4().hex
    try:
        process.stdin.write(pickle.dumps(request | {"id": name}, protocol=4))
        reply, taken = await within(seconds, read_reply(process.stdout, name.encode()))
        return reply | {"seconds": taken}
    except TimeoutError:
        await stop(process)
        raise LostError(f"it was killed after {seconds:g}s ({key})") from None
    except ValueError:
        await stop(process)
        # If the guard itself was killed, it has left behind the processes that the code started.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        raise DiedError(f"its process ended with status {process.returncode}") from None


async def read_reply(output: asyncio.StreamReader, name: bytes) -> dict[str, Any]:
    """Returns the reply marked `name`, and logs other output, such as a Python wrapper's."""
    while line := await output.readline():
        other, named, text = line.partition(name)
        print(other.decode(errors="replace"), end="", file=sys.stderr)
        if named:
            reply: dict[str, Any] = json.loads(text)
            return reply
    raise ValueError("the pipe has been closed")


async def stop(process: Process) -> None:
    # Process.send_signal may reap the child behind asyncio's back, and asyncio then reports the
    # status 255.
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGTERM)
            # A suspended process cannot act on SIGTERM until it is continued.
            os.kill(process.pid, signal.SIGCONT)
    await process.wait()

"""Runs a user's agent in a runner, which is a process that runs the agent's file once.

A runner is either a new interpreter or a fork of the fork server. It has its own connection to the
worker, and a guard that kills whatever the runner started. Requests arrive there pickled, and each
reply is a line of JSON with its request's id.
"""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import gc
import importlib
import inspect
import io
import json
import os
import pickle
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .agent_function import call, check_signature, failure_from, reply_with, takes_endpoint
from .calling import describe
from .commands import check_command, run_command
from .guard import continue_under_guard, users_code
from .loading import Function, load
from .modules import is_users

# Forks share these packages, which are slow to import. An import of any other might read the key
# or start a thread, and a fork would get neither right.
PRELOADED = {
    *["openai", "anthropic", "agents", "httpx", "pydantic", "numpy", "torch"],
    *["langchain", "langchain_core", "langchain_openai", "langchain_anthropic", "langgraph"],
}


def endpoint_variables(url: str, key: str) -> dict[str, str]:
    """The last two are the names that LangChain prefers."""
    return {
        "OPENAI_BASE_URL": f"{url}/v1",
        "OPENAI_API_KEY": key,
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": key,
        "OPENAI_API_BASE": f"{url}/v1",
        "ANTHROPIC_API_URL": url,
    }


class AgentHost:
    """Loads and checks the agent. It becomes a runner if it is asked to."""

    def __init__(self, setup: dict[str, Any]) -> None:
        self.setup = setup
        self.function: Function | None = None

    def load(self) -> dict[str, Any]:
        agent = self.setup["agent"]
        try:
            if isinstance(agent, list):
                check_command(agent, self.setup["import_folder"])
                return {"takes_endpoint": False, "modules": []}
            self.function = load(agent, {}, self.setup["files"])
            check_signature(self.function, self.setup["columns"])
        except (Exception, SystemExit) as error:
            name = agent if isinstance(agent, str) else agent[0]
            return {"error": f"task.agent: {name}: {describe(error)}"}
        return {"takes_endpoint": takes_endpoint(self.function), "modules": shareable_modules()}

    def answer(self, request: dict[str, Any]) -> None:
        with last_act():
            Runner(self.setup, request, os.getppid()).play_many(self.function)


class ForkServer:
    """Forks a runner for each episode that needs its own variables. It runs no code of the user."""

    def __init__(self, setup: dict[str, Any]) -> None:
        self.setup = setup

    def load(self) -> dict[str, Any]:
        return {}

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        for name in request["modules"]:
            with contextlib.suppress(Exception, SystemExit):
                importlib.import_module(name)
        gc.freeze()  # A collection in a runner would otherwise copy every page that has objects.
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Runners leave no zombies.
        try:
            if os.fork() == 0:
                self.become_runner(request)
        except OSError as error:
            return {"error": f"no process could be started: {error}"}
        return {}

    def become_runner(self, request: dict[str, Any]) -> None:
        with last_act():
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            runner = Runner(self.setup, request, os.getpid())
            continue_under_guard(lambda status: runner.send({"status": status}))
            for name in ("numpy.random", "torch"):  # These would repeat themselves in every fork.
                if name in sys.modules:
                    sys.modules[name].seed()
            runner.play_one()


class Runner:
    def __init__(self, setup: dict[str, Any], order: dict[str, Any], guard: int) -> None:
        self.setup = setup
        self.connection = socket.socket(socket.AF_UNIX)
        self.connection.connect(order["address"])
        self.connection.sendall(f"{order['token']} {guard}\n".encode())
        self.requests = self.connection.makefile("rb")
        self.episodes: dict[int, asyncio.Task[None]] = {}

    def send(self, message: dict[str, Any]) -> None:
        self.connection.sendall(f"\n{json.dumps(message)}\n".encode())

    def play_one(self) -> None:
        """Plays one episode in the main thread, as if the agent were a program of its own."""
        request = pickle.load(self.requests)
        os.environ.update(endpoint_variables(request["url"], request["key"]))
        setup, known = self.setup, set(sys.modules)
        try:
            with users_code():
                if isinstance(setup["agent"], list):
                    reply = run_command(
                        setup["agent"],
                        request["row"],
                        setup["import_folder"],
                        has_rewards=setup["has_rewards"],
                    )
                else:
                    result = call(load(setup["agent"], {}, setup["files"]), request)
                    is_async = inspect.isawaitable(result)
                    reply = reply_with(asyncio.run(finished(result)) if is_async else result)
        except BaseException as error:
            reply = failure_from(error)
        tidy_up()
        new = [name for name in shareable_modules() if name not in known]
        self.send(reply | {"id": request["id"], "modules": new})

    def play_many(self, function: Function | None) -> None:
        """Plays any number of episodes at once, until the worker hangs up."""
        loop = asyncio.new_event_loop()
        asyncio.set_event_loop(loop)

        def take(request: dict[str, Any]) -> None:
            assert function
            if "cancel" not in request:
                self.episodes[request["id"]] = loop.create_task(self.play(function, request))
            elif episode := self.episodes.get(request["cancel"]):
                episode.cancel()

        def read() -> None:
            with last_act():
                while True:
                    loop.call_soon_threadsafe(take, pickle.load(self.requests))

        threading.Thread(target=read, daemon=True).start()
        loop.run_forever()

    async def play(self, function: Function, request: dict[str, Any]) -> None:
        try:
            if inspect.iscoroutinefunction(function):
                result = call(function, request)
            else:
                result = await in_own_thread(users_code()(call), function, request)
            with users_code():
                reply = reply_with(await result if inspect.isawaitable(result) else result)
        except BaseException as error:
            reply = failure_from(error)
        del self.episodes[request["id"]]
        self.send(reply | {"id": request["id"]})


@contextlib.contextmanager
def last_act() -> Iterator[None]:
    """Ends the process when the block ends."""
    try:
        yield
    except (EOFError, ConnectionError):  # The worker no longer wants this runner.
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def tidy_up() -> None:
    """Runs exit handlers and flushes open files, as the end of a program would."""
    atexit._run_exitfuncs()
    for each in [sys.stderr, *gc.get_objects()]:
        if type(each) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with contextlib.suppress(OSError, ValueError):
                each.flush()


def shareable_modules() -> list[str]:
    """A file of the user's may have the name of one of the packages."""
    return [
        name
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] in PRELOADED
        and not is_users(getattr(module, "__dict__", {}).get("__file__") or "")
    ]


async def finished(awaitable: Any) -> Any:
    return await awaitable


async def in_own_thread(function: Function, *arguments: Any) -> Any:
    """asyncio.to_thread would run only a few episodes at a time."""
    pool = ThreadPoolExecutor(1)
    result = pool.submit(function, *arguments)
    pool.shutdown(wait=False)
    return await asyncio.wrap_future(result)

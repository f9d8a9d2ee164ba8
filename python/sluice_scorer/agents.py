"""Runs a user's agent. The fork server loads it once, and forks a runner whenever it is asked to.

A runner has its own connection to the worker, and a guard that kills whatever the runner started.
Requests arrive there pickled, and each reply is a line of JSON with its request's id.
"""

from __future__ import annotations

import asyncio
import contextlib
import gc
import importlib
import inspect
import json
import os
import pickle
import signal
import socket
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from . import modules
from .calling import accepted, checked, describe
from .commands import CommandFailedError, check_command, run_command
from .guard import continue_under_guard, users_code
from .loading import BadFunctionError, Function, import_file, load

ENDPOINT_ARGUMENTS = {"base_url", "api_key"}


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


class ForkServer:
    def __init__(self, setup: dict[str, Any]) -> None:
        self.setup = setup
        self.own_modules: list[str] = []

    def load(self) -> dict[str, Any]:
        agent = self.setup["agent"]
        try:
            if isinstance(agent, list):
                check_command(agent, self.setup["import_folder"])
                return {"takes_endpoint": False}
            function = load(agent, {}, self.setup["files"])
            check_signature(function, self.setup["columns"])
        except (Exception, SystemExit) as error:
            name = agent if isinstance(agent, str) else agent[0]
            return {"error": f"task.agent: {name}: {describe(error)}"}
        self.own_modules = [name for name in list(sys.modules) if self.is_own(name)]
        return {"takes_endpoint": takes_endpoint(function)}

    def is_own(self, name: str) -> bool:
        """Returns whether a loaded module is the user's, or in the package that has the agent."""
        file = getattr(sys.modules[name], "__dict__", {}).get("__file__") or ""
        package = str(self.setup["agent"]).rpartition(":")[0].partition(".")[0]
        return modules.is_users(file) or (
            name.partition(".")[0] == package and file.endswith(".py")
        )

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        for name in request["modules"]:
            with contextlib.suppress(Exception, SystemExit):
                importlib.import_module(name)
        gc.freeze()  # A collection in a runner would otherwise copy every page that has objects.
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Runners leave no zombies.
        try:
            if os.fork() != 0:
                return {}
        except OSError as error:
            return {"error": f"no process could be started: {error}"}
        try:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            Runner(self, request["address"], request["token"]).run()
        except (EOFError, ConnectionError):  # The worker no longer wants this runner.
            pass
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)

    def load_afresh(self) -> Function:
        """Imports the user's own modules again, so that a client made there gets the new key.

        The packages that they import stay loaded, which is what makes a fork quick.
        """
        for name in self.own_modules:
            sys.modules.pop(name, None)
        import_file.cache_clear()
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()  # Unlike `random`, it would repeat itself in every fork.
        return load(self.setup["agent"], {}, self.setup["files"])


class Runner:
    def __init__(self, server: ForkServer, address: str, token: str) -> None:
        self.server = server
        self.connection = socket.socket(socket.AF_UNIX)
        self.connection.connect(address)
        self.connection.sendall(f"{token} {os.getpid()}\n".encode())
        continue_under_guard(lambda status: self.send({"status": status}))
        self.requests = self.connection.makefile("rb")
        self.function: Function | None = None
        self.episodes: dict[int, asyncio.Task[None]] = {}

    def send(self, message: dict[str, Any]) -> None:
        self.connection.sendall(f"\n{json.dumps(message)}\n".encode())

    def run(self) -> None:
        request = pickle.load(self.requests)
        if request["is_alone"]:
            return self.play_alone(request)
        loop = asyncio.new_event_loop()
        asyncio.set_event_loop(loop)

        def read() -> None:
            try:
                while True:
                    loop.call_soon_threadsafe(self.take, pickle.load(self.requests))
            finally:
                os._exit(0)

        loop.call_soon(self.take, request)
        threading.Thread(target=read, daemon=True).start()
        return loop.run_forever()

    def play_alone(self, request: dict[str, Any]) -> None:
        """Plays one episode in the main thread, as if the agent were a program of its own."""
        os.environ.update(endpoint_variables(request["url"], request["key"]))
        setup, known = self.server.setup, set(sys.modules)
        try:
            with users_code():
                if isinstance(setup["agent"], list):
                    result = run_command(
                        setup["agent"],
                        request["row"],
                        setup["import_folder"],
                        may_omit_reward=setup["has_rewards"],
                    )
                else:
                    result = call(self.server.load_afresh(), request)
                    result = (
                        asyncio.run(finished(result)) if inspect.isawaitable(result) else result
                    )
            reply = reply_with(result)
        except BaseException as error:
            reply = failure_from(error)
        new = [
            name for name in list(sys.modules) if name not in known and not self.server.is_own(name)
        ]
        sys.stderr.flush()
        self.send(reply | {"id": request["id"], "modules": new})

    def take(self, request: dict[str, Any]) -> None:
        if "cancel" not in request:
            self.episodes[request["id"]] = asyncio.ensure_future(self.play_shared(request))
            return
        if episode := self.episodes.get(request["cancel"]):
            episode.cancel()
        self.send({"id": request["id"]})

    async def play_shared(self, request: dict[str, Any]) -> None:
        try:
            function = self.function = self.function or self.server.load_afresh()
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


def takes_endpoint(function: Function) -> bool:
    return inspect.signature(function).parameters.keys() >= ENDPOINT_ARGUMENTS


def check_signature(function: Function, columns: list[str]) -> None:
    signature = inspect.signature(function)
    if len(
        ENDPOINT_ARGUMENTS & (signature.parameters.keys() - set(columns))
    ) == 1 and not takes_endpoint(function):
        raise BadFunctionError("it must take both base_url and api_key, or neither")
    offered = dict.fromkeys([*columns, *(ENDPOINT_ARGUMENTS if takes_endpoint(function) else ())])
    try:
        signature.bind(**accepted(function, offered))
    except TypeError as error:
        raise BadFunctionError(
            f"{str(error).rpartition('() ')[2]}. It can take base_url with api_key, and the data's"
            f" columns: {', '.join(columns)}"
        ) from None


def call(function: Function, request: dict[str, Any]) -> Any:
    endpoint = {"base_url": f"{request['url']}/v1", "api_key": request["key"]}
    offered = request["row"] | (endpoint if takes_endpoint(function) else {})
    return function(**accepted(function, offered))


async def finished(awaitable: Any) -> Any:
    return await awaitable


async def in_own_thread(function: Function, *arguments: Any) -> Any:
    """asyncio.to_thread would run only a few episodes at a time."""
    pool = ThreadPoolExecutor(1)
    result = pool.submit(function, *arguments)
    pool.shutdown(wait=False)
    return await asyncio.wrap_future(result)


def reply_with(result: Any) -> dict[str, Any]:
    reward = checked(result)
    return {"error": f"{reward}, or None"} if isinstance(reward, str) else {"result": reward}


def failure_from(error: BaseException) -> dict[str, Any]:
    has_raised = isinstance(error, CommandFailedError) or not isinstance(error, BadFunctionError)
    return {"error": describe(error), "has_raised": has_raised}

"""The main loop of a scorer, which is a child process that runs a user's code for the worker.

Requests arrive pickled, which keeps the columns' types, and replies go back as JSON. The first
request names the functions. Each later request has a function's index and a group of samples, or
names a method of the EnvironmentHost, which runs tools and environments, or asks for a process that
runs an agent. A reply is a line that begins with its request's id.
"""

from __future__ import annotations

import contextlib
import json
import os
import pickle
import sys
from typing import Any

from . import builtin, modules
from .agents import AgentHost, ForkServer
from .calling import Caller, Form, describe
from .guard import continue_under_guard, private_pipes
from .loading import BadFunctionError, load
from .turns import EnvironmentHost


class Service:
    """Loads the reward and filter functions, and answers requests to call them."""

    def __init__(self, setup: dict[str, Any]) -> None:
        self.setup = setup
        self.callers: list[Caller] = []

    def is_filter(self, index: int) -> bool:
        """The functions are numbered with the rewards first, and then the filter."""
        return index == len(self.setup["rewards"])

    def load(self) -> dict[str, Any]:
        for index, name in enumerate([*self.setup["rewards"], *self.setup["filters"]]):
            is_filter = self.is_filter(index)
            try:
                builtins = builtin.FILTERS if is_filter else builtin.REWARDS
                function = load(name, builtins, self.setup["files"])
                kwargs = {} if is_filter else self.setup["kwargs"][index]
                self.callers.append(Caller(function, kwargs, self.setup, is_filter=is_filter))
            except (Exception, SystemExit) as error:
                key = "filter" if is_filter else "reward"
                return {"error": f"task.{key}: {name}: {describe(error)}"}
        return {"per_sample": [caller.form is Form.VERL for caller in self.callers]}

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        caller = self.callers[request["function"]]
        try:
            result = (caller.keep if caller.is_filter else caller.score)(request["group"])
        except (Exception, SystemExit) as error:
            return {"error": describe(error), "is_misused": isinstance(error, BadFunctionError)}
        return {"result": result, "metrics": caller.metrics, "extras": caller.extras}


def main() -> None:
    continue_under_guard()
    requests, replies = private_pipes()

    def reply(request: dict[str, Any], answer: dict[str, Any]) -> None:
        replies.write(f"{request['id']} {json.dumps(answer)}\n".encode())
        replies.flush()

    setup = pickle.load(requests)
    sys.path.insert(0, setup["import_folder"])
    modules.freeze(setup["files"])
    kinds = {
        "rewards": Service,
        "environment": EnvironmentHost,
        "forks": ForkServer,
        "agent": AgentHost,
    }
    service: Any = next(kind for key, kind in kinds.items() if key in setup)(setup)
    loaded = service.load()
    files = modules.users_files() if setup["lists_files"] else []
    reply(setup, loaded | {"files": files, "pid": os.getpid()})
    with contextlib.suppress(EOFError):
        while True:
            request = pickle.load(requests)
            reply(request, service.answer(request))

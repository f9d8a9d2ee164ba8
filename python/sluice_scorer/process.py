"""Answers the worker: requests come pickled, which keeps columns' types, and replies go as JSON.

The first request names the functions. Each later one has a function's index and a group, or is
for turns.py.
"""

from __future__ import annotations

import contextlib
import json
import pickle
import sys
from typing import Any

from . import builtin
from .calling import Caller, Form, describe, form_of
from .guard import continue_under_guard, private_pipes
from .loading import Function, load
from .turns import Partner


class Service:
    def __init__(self, setup: dict[str, Any]) -> None:
        self.setup = setup
        self.caller = Caller(setup["answer_field"], setup["steps"])
        self.functions: list[Function] = []

    def is_filter(self, index: int) -> bool:
        return index == len(self.setup["rewards"])

    def load(self) -> dict[str, Any]:
        for index, name in enumerate([*self.setup["rewards"], *self.setup["filters"]]):
            is_filter = self.is_filter(index)
            try:
                builtins = builtin.FILTERS if is_filter else builtin.REWARDS
                function = load(name, builtins, self.setup["files"])
                self.caller.check(function, self.setup["columns"], is_filter=is_filter)
            except (Exception, SystemExit) as error:
                key = "filter" if is_filter else "reward"
                return {"error": f"task.{key}: {name}: {describe(error)}"}
            self.functions.append(function)
        return {"per_sample": [form_of(function) is Form.VERL for function in self.functions]}

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        index = request["function"]
        run = self.caller.keep if self.is_filter(index) else self.caller.score
        self.caller.metrics = {}
        try:
            result = run(self.functions[index], request["group"])
        except (Exception, SystemExit) as error:
            return {"error": describe(error)}
        return {"result": result, "metrics": self.caller.metrics}


def main() -> None:
    continue_under_guard()
    requests, replies = private_pipes()

    def reply(answer: dict[str, Any]) -> None:
        replies.write(json.dumps(answer).encode() + b"\n")
        replies.flush()

    setup = pickle.load(requests)
    sys.path.insert(0, setup["import_folder"])
    service = Service(setup) if "rewards" in setup else Partner(setup)
    reply(service.load())
    with contextlib.suppress(EOFError):
        while True:
            reply(service.answer(pickle.load(requests)))

"""Runs a user's environment or tools, which answer the model's turns."""

from __future__ import annotations

import json
import reprlib
from typing import Any

from .calling import accepted, awaited, checked, describe, plain
from .guard import users_code
from .loading import BadFunctionError, Function, load
from .tool_schemas import schema_of

MAX_TEXT_CHARACTERS = 1_000_000


class EnvironmentHost:
    """Hosts the tools, or one episode's environment at a time. Each request names a method."""

    def __init__(self, setup: dict[str, Any]) -> None:
        self.setup = setup
        self.tools: dict[str, Function] = {}
        self.environment: Any = None

    def load(self) -> dict[str, Any]:
        key = "environment" if self.setup["environment"] else "tools"
        schemas = []
        for name in self.setup["tools"] or [self.setup["environment"]]:
            try:
                self.make = load(name, {}, self.setup["files"])
                if key == "tools":
                    schemas.append(self.add_tool(name.rpartition(":")[2], self.make))
            except (Exception, SystemExit) as error:
                return {"error": f"task.{key}: {name}: {describe(error)}"}
        return {"schemas": schemas}

    def add_tool(self, name: str, function: Function) -> dict[str, Any]:
        if name in self.tools:
            raise BadFunctionError("another tool has that name")
        self.tools[name] = function
        return schema_of(name, function)

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        try:
            with users_code():
                return {"result": getattr(self, request["method"])(*request["arguments"])}
        except (Exception, SystemExit) as error:
            return {"error": describe(error)}

    def reset(self, columns: dict[str, Any]) -> str:
        self.environment = self.make()
        reset = self.environment.reset
        observation = awaited(reset(**accepted(reset, columns)))
        if not isinstance(observation, (str, type(None))):
            raise BadFunctionError(f"reset returned {reprlib.repr(observation)}, not text or None")
        return (observation or "")[:MAX_TEXT_CHARACTERS]

    def step(self, text: str) -> tuple[str, float, bool]:
        result = awaited(self.environment.step(text))
        if isinstance(result, (tuple, list)) and len(result) == 3:
            observation, reward, done = result[0], checked(result[1]), plain(result[2])
            has_reply = isinstance(observation, str) or (done is True and observation is None)
            if has_reply and isinstance(reward, float) and isinstance(done, bool):
                return (observation or "")[:MAX_TEXT_CHARACTERS], reward, done
        raise BadFunctionError(
            f"step returned {reprlib.repr(result)}, not (text, a finite reward, True or False)"
        )

    def close(self) -> None:
        environment, self.environment = self.environment, None
        if hasattr(environment, "close"):
            awaited(environment.close())

    def call(self, name: str, arguments: dict[str, Any]) -> str:
        if name not in self.tools:
            raise BadFunctionError(f"there is no tool {name!r}, only {', '.join(self.tools)}")
        result = plain(awaited(self.tools[name](**arguments)))
        text = (
            result
            if isinstance(result, str)
            else json.dumps(result, ensure_ascii=False, default=str)
        )
        return text[:MAX_TEXT_CHARACTERS]

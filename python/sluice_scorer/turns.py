"""Runs a user's environment or tools, which answer the model's turns."""

from __future__ import annotations

import contextlib
import inspect
import json
import reprlib
from types import MethodType
from typing import Any

from .calling import accepted, awaited, checked, describe, plain
from .guard import users_code
from .loading import BadFunctionError, Function, load
from .tool_schemas import schema_of

MAX_TEXT_CHARACTERS = 1_000_000
NO_TOOLS = ("reset", "get_reward", "close")


class EnvironmentHost:
    """Hosts the tools, or one episode's environment at a time. Each request names a method."""

    def __init__(self, setup: dict[str, Any]) -> None:
        self.setup = setup
        self.tools: dict[str, Function] = {}
        self.environment: Any = None
        self.methods: dict[str, Function] = {}  # The tools of an environment in TRL's style.

    def load(self) -> dict[str, Any]:
        schemas = []
        key, name = "environment", self.setup["environment"]
        try:
            if name:
                self.make = load(name, {}, self.setup["files"])
                schemas += self.load_methods()
            key = "tools"
            for name in self.setup["tools"]:
                tool = name.rpartition(":")[2]
                if tool in self.tools or tool in self.methods:
                    raise BadFunctionError("another tool has that name")
                self.tools[tool] = load(name, {}, self.setup["files"])
                schemas.append(schema_of(tool, self.tools[tool]))
        except (Exception, SystemExit) as error:
            return {"error": f"task.{key}: {name}: {describe(error)}"}
        return {"schemas": schemas, "has_step": not schemas}

    @users_code()
    def load_methods(self) -> list[dict[str, Any]]:
        """Returns the schemas of the environment's tools, which are none if it has a `step`."""
        kind: Any = self.make
        if not inspect.isclass(kind):
            self.environment = self.make()
            kind = type(self.environment)
            self.close()
        self.methods = tool_methods(kind)
        if not self.methods and self.setup["tools"]:
            raise BadFunctionError("its step answers every turn, so task.tools has no effect")
        if self.methods and not (hasattr(kind, "get_reward") or self.setup["has_rewards"]):
            raise BadFunctionError("it has neither step nor get_reward, so task.reward is required")
        if self.methods and self.setup["max_turns"] < 2:
            raise BadFunctionError("task.max_turns must be 2 or more, or no result could be read")
        schemas = []
        for name, method in self.methods.items():
            is_static = isinstance(inspect.getattr_static(kind, name), staticmethod)
            try:
                schemas.append(schema_of(name, method if is_static else MethodType(method, kind)))
            except BadFunctionError as error:
                raise BadFunctionError(
                    f"it has no step, so its method {name} is a tool, and {error}"
                ) from None
        return schemas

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

    def get_reward(self) -> tuple[float | None, dict[str, Any]]:
        """Also returns the attributes that are plain data, which rewards get as `environments`."""
        reward = None
        if hasattr(self.environment, "get_reward"):
            reward = checked(awaited(self.environment.get_reward()))
        if isinstance(reward, str):
            raise BadFunctionError(reward)
        attributes = {}
        for name in dir(self.environment):
            with contextlib.suppress(Exception):
                if not name.startswith("__"):
                    attributes[name] = json.loads(
                        json.dumps(plain(getattr(self.environment, name)))
                    )
        return reward, attributes

    def close(self) -> None:
        environment, self.environment = self.environment, None
        if hasattr(environment, "close"):
            awaited(environment.close())

    def call(self, name: str, arguments: dict[str, Any]) -> str:
        tools = {each: getattr(self.environment, each) for each in self.methods} | self.tools
        if name not in tools:
            raise BadFunctionError(f"there is no tool {name!r}, only {', '.join(tools)}")
        result = plain(awaited(tools[name](**arguments)))
        text = (
            result
            if isinstance(result, str)
            else json.dumps(result, ensure_ascii=False, default=str)
        )
        return text[:MAX_TEXT_CHARACTERS]


def tool_methods(kind: type) -> dict[str, Function]:
    """Returns a class's tools, as TRL finds them. A `step` is a tool only if it returns text."""
    step = getattr(kind, "step", None)
    if step and getattr(step, "__annotations__", {}).get("return") not in (str, "str"):
        return {}
    methods = inspect.getmembers(kind, inspect.isfunction)
    return {
        name: each for name, each in methods if not name.startswith("_") and name not in NO_TOOLS
    }

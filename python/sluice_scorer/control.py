"""Steps Gymnasium environments, and encodes the results as rows of floats.

run_environments.py describes the protocol.
"""

from __future__ import annotations

import json
import struct
import sys
from collections.abc import Iterator
from typing import Any, BinaryIO

from . import modules
from .calling import describe
from .guard import continue_under_guard, private_pipes, users_code
from .loading import BadFunctionError, load

WIDEST_RANGE = 1e6  # An action dimension with a wider range counts as unbounded.


class Vector:
    """Steps several environments together.

    Gymnasium's own vector environment copies more, and its resets depend on its version.
    """

    def __init__(self, setup: dict[str, Any]) -> None:
        import gymnasium
        import numpy

        self.numpy, self.spaces = numpy, gymnasium.spaces
        self.environments = [checked(make(setup, gymnasium)) for _ in range(setup["count"])]
        self.seen = self.environments[0].observation_space
        self.action = self.environments[0].action_space
        self.choices = []  # The number of options in each part of a multi-discrete action.
        if isinstance(self.action, self.spaces.MultiDiscrete):
            self.choices = self.action.nvec.ravel().tolist()
        elif isinstance(self.action, self.spaces.MultiBinary):
            self.choices = [2] * int(numpy.prod(self.action.shape))
        self.is_discrete = bool(self.choices) or isinstance(self.action, self.spaces.Discrete)
        is_box = isinstance(self.action, self.spaces.Box) and self.action.dtype.kind == "f"
        if not (self.is_discrete or is_box):
            raise BadFunctionError(
                f"its actions are {self.action}, not Discrete, MultiDiscrete, MultiBinary or"
                " a Box of floats"
            )
        self.size = int(self.spaces.flatdim(self.seen))
        self.rows: Any = numpy.zeros((len(self.environments), 3 + 2 * self.size), numpy.float32)
        bounds = [[], []] if self.is_discrete else [self.action.low, self.action.high]
        self.low, self.high = (numpy.nan_to_num(each).astype(float).ravel() for each in bounds)
        half = self.high / 2 - self.low / 2
        is_bounded = 2 * half <= WIDEST_RANGE
        self.center = numpy.where(is_bounded, self.low + half, numpy.clip(0, self.low, self.high))
        self.scale = numpy.where(is_bounded, half, 1)

    def description(self) -> dict[str, Any]:
        return {
            "observation_size": self.size,
            "action_size": sum(self.choices) or int(self.spaces.flatdim(self.action)),
            "discrete": self.is_discrete,
            "choices": self.choices,
            **{name: getattr(self, name).tolist() for name in ("center", "scale", "low", "high")},
        }

    def reset(self, seed: int) -> bytes:
        for index, environment in enumerate(self.environments):
            observation, _ = environment.reset(seed=(seed + index) % 2**31)
            self.rows[index, -self.size :] = self.flat(observation)
        return self.checked_rows()

    def step(self, data: bytes) -> bytes:
        actions = self.numpy.frombuffer(data, self.numpy.float32)
        if self.choices:
            actions = actions.reshape(-1, *self.action.shape) + getattr(self.action, "start", 0)
            actions = actions.astype(self.action.dtype)
        elif self.is_discrete:
            actions = (actions.astype(int) + self.action.start).tolist()
        else:
            actions = self.center + self.scale * actions.reshape(len(self.rows), -1)
            actions = actions.clip(self.low, self.high).astype(self.action.dtype)
            actions = actions.reshape(-1, *self.action.shape)
        for index, environment in enumerate(self.environments):
            result = environment.step(actions[index])
            if len(result) != 5 or self.numpy.size(result[1]) != 1:
                raise BadFunctionError(
                    f"step returned {result!r:.200}, not (observation, a number, terminated,"
                    " truncated, info)"
                )
            observation, reward, terminated, truncated, _ = result
            row, reached = self.rows[index], self.flat(observation)
            row[0] = self.numpy.ravel(reward)[0]
            row[1], row[2] = bool(terminated), bool(terminated or truncated)
            row[3 : -self.size] = reached
            row[-self.size :] = self.flat(environment.reset()[0]) if row[2] else reached
        return self.checked_rows()

    def flat(self, observation: Any) -> Any:
        values = self.spaces.flatten(self.seen, observation)
        if len(values) != self.size:
            raise BadFunctionError(f"the observation {observation!r:.80} is not of {self.seen}")
        return values

    def checked_rows(self) -> bytes:
        if not self.numpy.isfinite(self.rows).all():
            raise BadFunctionError("a reward or an observation is not a finite float32")
        return bytes(self.rows)


def make(setup: dict[str, Any], gymnasium: Any) -> Any:
    """Makes an environment. As in gymnasium.make, "module:Name-v0" is an id from that module."""
    name = setup["name"]
    if name.endswith(".py"):
        raise BadFunctionError(f"name what makes the environment, as {name}:make")
    if ":" not in name or not name.rpartition(":")[2].isidentifier():
        try:
            return gymnasium.make(name)
        except gymnasium.error.DependencyNotInstalled as error:
            raise ImportError(error) from None
    environment = load(name, {}, setup["files"])()
    if not isinstance(environment, gymnasium.Env):
        raise BadFunctionError(f"it returned {environment!r:.80}, not a gymnasium.Env")
    return environment


def checked(environment: Any) -> Any:
    """Refuses running statistics, which no checkpoint would hold and no evaluation would share."""
    layer = environment
    while layer is not None:
        parts = [layer, *(part for name, part in vars(layer).items() if name != "env")]
        kinds = {kind.__name__ for part in parts for kind in type(part).__mro__}
        if kinds & {"NormalizeObservation", "NormalizeReward", "RunningMeanStd"}:
            raise BadFunctionError(
                f"remove its {type(layer).__name__}, whose running statistics would not be saved"
                " with the policy, and would differ in an evaluation."
                " control.normalize_observations and control.reward_scale do that work"
            )
        layer = None if layer is layer.unwrapped else layer.env
    return environment


def answers(requests: BinaryIO) -> Iterator[bytes]:
    setup = json.loads(requests.readline())
    sys.path.insert(0, setup["import_folder"])
    setup["files"] = {file: bytes(b % 256 for b in text) for file, text in setup["files"].items()}
    modules.freeze(setup["files"])
    vector = Vector(setup)
    spaces = vector.description()
    width = max(1, len(vector.choices)) if vector.is_discrete else spaces["action_size"]
    action_bytes = 4 * setup["count"] * width
    if setup["try"]:
        vector.reset(0)
        vector.step(bytes(action_bytes))
        vector.environments[0].close()
        spaces["files"] = modules.users_files()
    yield json.dumps(spaces).encode()
    while kind := requests.read(1):
        if kind == b"r":
            yield vector.reset(*struct.unpack("q", requests.read(8)))
        else:
            yield vector.step(requests.read(action_bytes))


def main() -> None:
    continue_under_guard()
    requests, replies = private_pipes()
    try:
        with users_code():
            for answer in answers(requests):
                replies.write(struct.pack("q", len(answer)) + answer)
                replies.flush()
    except (Exception, SystemExit) as error:
        text = describe(error).encode(errors="replace")
        replies.write(struct.pack("q", -len(text)) + text)
        replies.flush()

"""Steps Gymnasium environments, and encodes the results as rows of floats.

A rollout actor (the process that collects transitions) sends the requests to reset and to step on
standard input, and reads the rows from standard output. run_environments.py describes the protocol.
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


class VectorEnv:
    """Steps several environments together.

    Gymnasium's own vector environment copies more, and its resets depend on its version.
    """

    def __init__(self, setup: dict[str, Any]) -> None:
        import gymnasium
        import numpy

        self.numpy, self.spaces = numpy, gymnasium.spaces
        self.environments = [
            reject_running_normalization(make(setup, gymnasium)) for _ in range(setup["count"])
        ]
        self.observation_space = self.environments[0].observation_space
        self.action_space = self.environments[0].action_space
        self.choices = []  # The number of options in each part of a multi-discrete action.
        if isinstance(self.action_space, self.spaces.MultiDiscrete):
            self.choices = self.action_space.nvec.ravel().tolist()
        elif isinstance(self.action_space, self.spaces.MultiBinary):
            self.choices = [2] * int(numpy.prod(self.action_space.shape))
        self.is_discrete = bool(self.choices) or isinstance(self.action_space, self.spaces.Discrete)
        is_box = (
            isinstance(self.action_space, self.spaces.Box) and self.action_space.dtype.kind == "f"
        )
        if not (self.is_discrete or is_box):
            raise BadFunctionError(
                f"its actions are {self.action_space}, not Discrete, MultiDiscrete, MultiBinary or"
                " a Box of floats"
            )
        self.observation_size = int(self.spaces.flatdim(self.observation_space))
        # A row holds the reward, terminated, done, the observation after the step, and the
        # observation after any reset.
        self.rows: Any = numpy.zeros(
            (len(self.environments), 3 + 2 * self.observation_size), numpy.float32
        )
        bounds = [[], []] if self.is_discrete else [self.action_space.low, self.action_space.high]
        self.low, self.high = (numpy.nan_to_num(each).astype(float).ravel() for each in bounds)
        # The policy's continuous actions are scaled so that -1 and 1 reach a bounded range's ends.
        half = self.high / 2 - self.low / 2
        is_bounded = 2 * half <= WIDEST_RANGE
        self.center = numpy.where(is_bounded, self.low + half, numpy.clip(0, self.low, self.high))
        self.scale = numpy.where(is_bounded, half, 1)

    def description(self) -> dict[str, Any]:
        return {
            "observation_size": self.observation_size,
            "action_size": sum(self.choices) or int(self.spaces.flatdim(self.action_space)),
            "discrete": self.is_discrete,
            "choices": self.choices,
            **{name: getattr(self, name).tolist() for name in ("center", "scale", "low", "high")},
        }

    def reset(self, seed: int) -> bytes:
        for index, environment in enumerate(self.environments):
            observation, _ = environment.reset(seed=(seed + index) % 2**31)
            self.rows[index, -self.observation_size :] = self.flat(observation)
        return self.checked_rows()

    def step(self, data: bytes) -> bytes:
        actions = self.numpy.frombuffer(data, self.numpy.float32)
        if self.choices:
            actions = actions.reshape(-1, *self.action_space.shape) + getattr(
                self.action_space, "start", 0
            )
            actions = actions.astype(self.action_space.dtype)
        elif self.is_discrete:
            actions = (actions.astype(int) + self.action_space.start).tolist()
        else:
            actions = self.center + self.scale * actions.reshape(len(self.rows), -1)
            actions = actions.clip(self.low, self.high).astype(self.action_space.dtype)
            actions = actions.reshape(-1, *self.action_space.shape)
        for index, environment in enumerate(self.environments):
            result = environment.step(actions[index])
            if len(result) != 5 or self.numpy.size(result[1]) != 1:
                raise BadFunctionError(
                    f"step returned {result!r:.200}, not (observation, a number, terminated,"
                    " truncated, info)"
                )
            observation, reward, terminated, truncated, _ = result
            row, final_observation = self.rows[index], self.flat(observation)
            row[0] = self.numpy.ravel(reward)[0]
            row[1], row[2] = bool(terminated), bool(terminated or truncated)
            row[3 : -self.observation_size] = final_observation
            row[-self.observation_size :] = (
                self.flat(environment.reset()[0]) if row[2] else final_observation
            )
        return self.checked_rows()

    def flat(self, observation: Any) -> Any:
        values = self.spaces.flatten(self.observation_space, observation)
        if len(values) != self.observation_size:
            raise BadFunctionError(
                f"the observation {observation!r:.80} is not of {self.observation_space}"
            )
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


def reject_running_normalization(environment: Any) -> Any:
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


def serve_requests(requests: BinaryIO) -> Iterator[bytes]:
    setup = json.loads(requests.readline())
    sys.path.insert(0, setup["import_folder"])
    # Each file arrives as a list of C++ chars, which may be signed.
    setup["files"] = {file: bytes(b % 256 for b in text) for file, text in setup["files"].items()}
    modules.freeze(setup["files"])
    vector = VectorEnv(setup)
    spaces = vector.description()
    width = max(1, len(vector.choices)) if vector.is_discrete else spaces["action_size"]
    action_bytes = 4 * setup["count"] * width
    if setup["try"]:  # A dry run resets and steps once, to expose mistakes at launch.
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
            for answer in serve_requests(requests):
                replies.write(struct.pack("q", len(answer)) + answer)
                replies.flush()
    except (Exception, SystemExit) as error:
        text = describe(error).encode(errors="replace")
        replies.write(struct.pack("q", -len(text)) + text)
        replies.flush()

"""Calls a function on one group, in TRL's or verl's form, and checks what it returns."""

from __future__ import annotations

import asyncio
import copy
import enum
import functools
import inspect
import math
import numbers
import os
import reprlib
import sys
import traceback
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, TypedDict, Union

from . import builtin
from .loading import BadFunctionError, Function

MAX_REWARD = 1e30  # Past this, a group's deviation could overflow.
MAX_ERROR_CHARACTERS = 4000


# What a reward makes of one sample: its score, why it failed, or None if it does not apply.
Outcome = Union[float, str, None]


class Form(enum.Enum):
    TRL = "TRL's form"
    VERL = "verl's form, since it takes solution_str"  # Its groups have one sample each.
    VERL_BATCH = "verl's batch form, since it takes solution_strs"


class Group(TypedDict):
    row: dict[str, Any]
    prompt: Any  # Text or messages, as in the data.
    texts: list[str]  # Of an episode, its last turn.
    episodes: list[list[dict[str, Any]]]  # Each sample's messages, if it has turns.
    completion_ids: list[list[int]]
    rewards: list[float | None]  # For the filter.
    version: int


class Caller:
    def __init__(self, answer_field: str, steps: int | None) -> None:
        self.answer_field = answer_field
        self.steps = steps
        self.metrics: dict[str, list[float]] = {}

    def check(self, function: Function, columns: list[str], *, is_filter: bool) -> None:
        """Raises BadFunctionError if `function` needs an argument that it will not get."""
        if function in builtin.REWARDS.values():
            return
        group = Group(
            row=dict.fromkeys(columns),
            prompt="",
            texts=[""],
            episodes=[],
            completion_ids=[],
            rewards=[],
            version=0,
        )
        offered = self.arguments(function, group, is_filter=is_filter)
        try:
            inspect.signature(function).bind(**accepted(function, offered))
        except TypeError as error:
            raise BadFunctionError(
                f"{error}. It can take: {', '.join(offered)} ({form_of(function).value})"
            ) from None

    def score(self, function: Function, group: Group) -> list[Outcome]:
        texts = group["texts"]
        if function in builtin.REWARDS.values():
            answer = builtin.answer_of(group["row"], self.answer_field)
            return [function(text, answer) for text in texts]
        result = self.call(function, group, is_filter=False)
        if callable(result):
            raise BadFunctionError(
                "it makes a reward, and is not one. Call it in a file of yours, as"
                " `penalty = get_penalty(...)`, and name that as file.py:penalty"
            )
        values = [result] if form_of(function) is Form.VERL else result
        if not isinstance(values, (list, tuple)) or len(values) != len(texts):
            raise BadFunctionError(f"it returned {reprlib.repr(values)}, not {len(texts)} rewards")
        return [self.outcome(value) for value in values]

    def keep(self, function: Function, group: Group) -> bool:
        verdict = self.call(function, group, is_filter=True)
        if not isinstance(verdict, bool):
            raise BadFunctionError(f"it returned {reprlib.repr(verdict)}, not True or False")
        return verdict

    def outcome(self, value: Any) -> Outcome:
        if not isinstance(value, Mapping) or "score" not in value:
            return checked(value)
        for key in value.keys() - {"score"}:
            self.log_metric(key, value[key])
        return checked(value["score"])

    def call(self, function: Function, group: Group, *, is_filter: bool) -> Any:
        result = function(
            **accepted(function, self.arguments(function, group, is_filter=is_filter))
        )
        return plain(awaited(result))

    def arguments(self, function: Function, group: Group, *, is_filter: bool) -> dict[str, Any]:
        form = form_of(function)
        if form is Form.TRL:
            return self.trl_arguments(group, is_filter=is_filter)
        samples = [self.verl_arguments(group, text) for text in group["texts"]]
        if form is Form.VERL:
            return samples[0]
        return {f"{name}s": [sample[name] for sample in samples] for name in samples[0]}

    def trl_arguments(self, group: Group, *, is_filter: bool) -> dict[str, Any]:
        def for_each_sample(value: Any) -> list[Any]:
            return [copy.deepcopy(value) for _ in group["texts"]]

        completions: list[Any] = group["episodes"] or group["texts"]
        if not group["episodes"] and not isinstance(group["prompt"], str):
            completions = [[{"role": "assistant", "content": text}] for text in completions]
        ours = {
            "prompts": for_each_sample(group["prompt"]),
            "completions": completions,
            "completion_ids": group["completion_ids"],
            "trainer_state": SimpleNamespace(global_step=group["version"], max_steps=self.steps),
            "log_metric": self.log_metric,
            "log_extra": lambda *_, **__: None,
            **({"rewards": group["rewards"]} if is_filter else {}),
        }
        taken = {*ours, "prompt"}
        return ours | {k: for_each_sample(v) for k, v in group["row"].items() if k not in taken}

    def verl_arguments(self, group: Group, text: str) -> dict[str, Any]:
        row = copy.deepcopy(group["row"])
        return {
            "data_source": row.get("data_source"),
            "solution_str": text,
            "ground_truth": builtin.answer_of(row, self.answer_field),
            "extra_info": row.get("extra_info") or {},
        }

    def log_metric(self, name: str, value: Any) -> None:
        if isinstance(number := checked(value), float):
            self.metrics.setdefault(str(name), []).append(number)


def form_of(function: Function) -> Form:
    parameters = inspect.signature(function).parameters
    if "solution_str" in parameters:
        return Form.VERL
    return Form.VERL_BATCH if "solution_strs" in parameters else Form.TRL


@functools.cache
def event_loop() -> asyncio.AbstractEventLoop:
    """One for all calls, since clients are bound to theirs."""
    return asyncio.new_event_loop()


def awaited(result: Any) -> Any:
    return event_loop().run_until_complete(result) if inspect.isawaitable(result) else result


def plain(value: Any) -> Any:
    """NumPy's and PyTorch's arrays and scalars as Python's own."""
    return value.tolist() if hasattr(value, "tolist") else value


def accepted(function: Function, offered: dict[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return offered
    return {name: value for name, value in offered.items() if name in parameters}


def checked(value: Any) -> Outcome:
    value = plain(value)
    if value is None:
        return None
    if isinstance(value, numbers.Number) and not isinstance(value, complex):
        number = float(value)  # type: ignore[arg-type]
        if math.isfinite(number) and abs(number) <= MAX_REWARD:
            return number
    return f"it returned {reprlib.repr(value)}, not a finite number up to {MAX_REWARD}"


def describe(error: BaseException) -> str:
    """One line that says what happened, then the user's part of the traceback."""
    if isinstance(error, BadFunctionError):
        return str(error)
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((os.path.dirname(__file__), "<frozen"))
    ]
    summary = f"{type(error).__name__}: {error}"[:MAX_ERROR_CHARACTERS]
    if frames:
        trace = "".join(traceback.format_list(frames))[-MAX_ERROR_CHARACTERS:]
        summary += f"\nTraceback (most recent call last):\n{trace.rstrip()}"
    if isinstance(error, ImportError):
        summary += f"\nIt ran in {sys.executable}."
        summary += " Set task.python to a Python that has the packages it needs."
    return summary

"""Calls a reward or filter on one group (a prompt's samples), and checks what it returns.

The function's parameter names decide whether it gets TRL's arguments or verl's.
"""

from __future__ import annotations

import asyncio
import contextlib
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
from collections.abc import Iterable, Mapping
from types import SimpleNamespace
from typing import Any, TypedDict, Union

from . import builtin
from .guard import users_code
from .loading import BadFunctionError, Function

MAX_REWARD = 1e30  # Past this, a group's deviation could overflow.
MAX_ERROR_CHARACTERS = 4000
MAX_EXTRA_COLUMNS = 32
MAX_EXTRA_CHARACTERS = 4000
TEXT_FOR_MESSAGES = (
    "The data's prompts are text, so as in TRL the function gets text and not messages."
    " Set task.conversational to true to give it messages"
)


# A reward's outcome for one sample: a score, the reason for a failure, or None if the reward does
# not apply.
Outcome = Union[float, str, None]


class Form(enum.Enum):
    TRL = "TRL's form"
    VERL = "verl's form, since it takes solution_str"  # Each call gets one sample.
    VERL_BATCH = "verl's batch form, since it takes solution_strs"


class Sample(TypedDict):
    text: str  # The whole response, without special tokens.
    answer: str  # The text of the last turn, after any <think> section.
    messages: list[dict[str, Any]]
    ids: list[int]
    turns: int  # The number of turns that the model took.
    attributes: dict[str, Any] | None  # Those of an environment in TRL's style, at its end.


class Group(TypedDict):
    row: dict[str, Any]
    prompt: Any  # Text or messages.
    has_messages: bool  # Whether TRL's form gets each completion as messages.
    samples: list[Sample]
    rewards: list[float | None]  # Only the filter gets the rewards.
    version: int  # The number of training steps behind the weights, which is TRL's global_step.


class Caller:
    """Wraps one reward or filter function, and builds its arguments."""

    def __init__(
        self, function: Function, kwargs: dict[str, Any], setup: dict[str, Any], *, is_filter: bool
    ) -> None:
        """Raises BadFunctionError if `function` does not take the arguments that it would get."""
        self.function = function
        self.kwargs = kwargs
        self.setup = setup
        self.is_filter = is_filter
        self.is_builtin = function in builtin.REWARDS.values()
        self.form = form_of(function)
        # These hold what the present call has logged. `extras` has a dict for each sample.
        self.metrics: dict[str, list[float]] = {}
        self.columns: dict[str, list[Any]] = {}
        self.extras: list[dict[str, Any]] = []
        if self.is_builtin:
            if kwargs:
                raise BadFunctionError("a built-in reward takes no kwargs")
            return
        # Binding the arguments of an empty group finds a wrong signature before training starts.
        sample = Sample(
            text="",
            answer="",
            messages=[],
            ids=[],
            turns=1,
            attributes={} if setup["has_environment"] else None,
        )
        row = dict.fromkeys(setup["columns"])
        offered = self.arguments(
            Group(row=row, prompt="", has_messages=False, samples=[sample], rewards=[], version=0)
        )
        try:
            inspect.signature(function).bind(**accepted(function, offered), **kwargs)
        except TypeError as error:
            problem = str(error).rpartition("() ")[2]
            raise BadFunctionError(
                f"{problem}. It can take: {', '.join(offered)} ({self.form.value})."
                + ("" if is_filter else " Give it others as {function: ..., kwargs: {name: value}}")
            ) from None

    def score(self, group: Group) -> list[Outcome]:
        samples = group["samples"]
        self.metrics, self.columns = {}, {}
        self.extras = [{} for _ in samples]
        if self.is_builtin:
            answer = builtin.answer_of(group["row"], self.setup["answer_field"])
            return [self.function(sample["answer"], answer) for sample in samples]
        result = self.call(group)
        if callable(result):
            raise BadFunctionError(
                "it makes a reward, and is not one. Call it in a file of yours, as"
                " `penalty = get_penalty(...)`, and name that as file.py:penalty"
            )
        values = [result] if self.form is Form.VERL else result
        if not isinstance(values, (list, tuple)) or len(values) != len(samples):
            raise BadFunctionError(
                f"it returned {reprlib.repr(values)}, not {len(samples)} rewards"
            )
        for column, logged in self.columns.items():
            misfit = [f"log_extra got {len(logged)} values for {len(samples)} samples"]
            cells = logged if len(logged) == len(samples) else misfit * len(samples)
            for extra, cell in zip(self.extras, cells):
                add_extra(extra, column, cell)
        return list(map(self.outcome, values, self.extras))

    def keep(self, group: Group) -> bool:
        verdict = self.call(group)
        if not isinstance(verdict, bool):
            raise BadFunctionError(f"it returned {reprlib.repr(verdict)}, not True or False")
        return verdict

    def outcome(self, value: Any, extra: dict[str, Any]) -> Outcome:
        if not isinstance(value, Mapping) or "score" not in value:
            return checked(value)
        for key in (key for key in value if key != "score"):
            self.log_metric(key, value[key])
            add_extra(extra, str(key), value[key])
        return checked(value["score"])

    @users_code()
    def call(self, group: Group) -> Any:
        arguments = accepted(self.function, self.arguments(group)) | copy.deepcopy(self.kwargs)
        try:
            return plain(awaited(self.function(**arguments)))
        except (TypeError, AttributeError) as error:
            took_text_for_messages = "string indices" in str(error) or "'get'" in str(error)
            if (
                self.form is Form.TRL
                and isinstance(group["prompt"], str)
                and took_text_for_messages
            ):
                error.args = (f"{error}. {TEXT_FOR_MESSAGES}",)
            raise

    def arguments(self, group: Group) -> dict[str, Any]:
        if self.form is Form.TRL:
            return self.trl_arguments(group)
        samples = [self.verl_arguments(group, sample) for sample in group["samples"]]
        if self.form is Form.VERL:
            return samples[0]
        return {f"{name}s": [sample[name] for sample in samples] for name in samples[0]}

    def trl_arguments(self, group: Group) -> dict[str, Any]:
        samples = group["samples"]

        def for_each_sample(value: Any) -> list[Any]:
            return [copy.deepcopy(value) for _ in samples]

        ours = {
            "prompts": for_each_sample(group["prompt"]),
            "completions": [s["messages"] if group["has_messages"] else s["text"] for s in samples],
            "completion_ids": [sample["ids"] for sample in samples],
            "trainer_state": self.trainer_state(group["version"]),
            "log_metric": self.log_metric,
            "log_extra": self.log_extra,
            **({"rewards": group["rewards"]} if self.is_filter else {}),
        }
        if any(sample["attributes"] is not None for sample in samples):
            ours["environments"] = [SimpleNamespace(**s["attributes"] or {}) for s in samples]
        taken = {*ours, "prompt"}
        return ours | {k: for_each_sample(v) for k, v in group["row"].items() if k not in taken}

    def trainer_state(self, step: int) -> SimpleNamespace:
        steps, steps_per_epoch = self.setup["steps"], self.setup["steps_per_epoch"]
        return SimpleNamespace(
            global_step=step,
            max_steps=steps,
            epoch=float(step / steps_per_epoch),
            num_train_epochs=math.ceil(steps / steps_per_epoch),
        )

    def verl_arguments(self, group: Group, sample: Sample) -> dict[str, Any]:
        row = copy.deepcopy(group["row"])
        extra_info = row.get("extra_info") or {}
        if isinstance(extra_info, dict):
            # verl counts the prompt, each of the model's turns, and each observation between them.
            extra_info |= {"num_turns": 2 * sample["turns"], "rollout_reward_scores": {}}
        return {
            "data_source": row.get("data_source"),
            "solution_str": sample["text"],
            "ground_truth": builtin.ground_truth_of(row, self.setup["answer_field"]),
            "extra_info": extra_info,
        }

    def log_metric(self, name: str, value: Any) -> None:
        if isinstance(number := checked(value), float):
            self.metrics.setdefault(str(name), []).append(number)

    def log_extra(self, column: str, values: Any) -> None:
        is_list = isinstance(values := plain(values), Iterable) and not isinstance(values, str)
        self.columns.setdefault(str(column), []).extend(values if is_list else [values])


def add_extra(extra: dict[str, Any], column: str, value: Any) -> None:
    """Keeps a value as JSON can hold it: a plain number or flag, or else as text."""
    value = plain(value)
    is_plain = value is None or (isinstance(value, (int, float)) and abs(value) <= MAX_REWARD)
    if len(extra) < MAX_EXTRA_COLUMNS:
        extra[column[:100]] = value if is_plain else str(value)[:MAX_EXTRA_CHARACTERS]


def form_of(function: Function) -> Form:
    parameters = inspect.signature(function).parameters
    if "solution_str" in parameters:
        return Form.VERL
    return Form.VERL_BATCH if "solution_strs" in parameters else Form.TRL


@functools.cache
def event_loop() -> asyncio.AbstractEventLoop:
    """Returns one loop for all calls, since async clients are bound to their loop."""
    return asyncio.new_event_loop()


def awaited(result: Any) -> Any:
    return event_loop().run_until_complete(result) if inspect.isawaitable(result) else result


def plain(value: Any) -> Any:
    """Converts NumPy's and PyTorch's arrays and scalars to Python's own types."""
    return value.tolist() if hasattr(value, "tolist") else value


def accepted(function: Function, offered: dict[str, Any]) -> dict[str, Any]:
    """Returns those of the offered keyword arguments that the function takes."""
    parameters = inspect.signature(function).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return offered
    return {name: value for name, value in offered.items() if name in parameters}


def checked(value: Any) -> Outcome:
    """Returns a valid reward as a float, None as it is, and otherwise the text of an error."""
    value = plain(value)
    if value is None:
        return None
    if isinstance(value, numbers.Number) and not isinstance(value, complex):
        number = float(value)  # type: ignore[arg-type]
        if math.isfinite(number) and abs(number) <= MAX_REWARD:
            return number
    return f"it returned {reprlib.repr(value)}, not a finite number up to {MAX_REWARD}"


def describe(error: BaseException) -> str:
    """Returns one line that says what happened, then the user's part of the traceback."""
    if isinstance(error, BadFunctionError):
        return str(error)
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(
            (os.path.dirname(__file__), "<frozen", contextlib.__file__)
        )
    ]
    summary = f"{type(error).__name__}: {error}"[:MAX_ERROR_CHARACTERS]
    if frames:
        trace = "".join(traceback.format_list(frames))[-MAX_ERROR_CHARACTERS:]
        summary += f"\nTraceback (most recent call last):\n{trace.rstrip()}"
    if isinstance(error, ImportError):
        summary += f"\nIt ran in {sys.executable}."
        summary += " Set task.python to a Python that has the packages it needs."
    return summary

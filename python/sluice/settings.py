"""Turns the API's arguments into the `key=value` words of the `sluice` command."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from .command import BUNDLED
from .errors import InputError
from .given import GivenFiles
from .secrets import refuse_secrets

FilePath = str | os.PathLike[str]
Config = Mapping[str, Any]
Data = FilePath | Iterable[Any]  # A Dataset and a DataFrame are both iterable.
OneReward = str | Callable[..., Any] | Mapping[str, Any]
Reward = OneReward | Sequence[OneReward]

KEYS = {
    "model": "model.path",
    "data": "task.data",
    "eval_data": "task.eval_data",
    "reward": "task.reward",
}
# The names without a dot are fields of a weighted reward or of a data set in a list.
FUNCTION_KEYS = {
    "task.reward",
    "task.filter",
    "task.agent",
    "task.tools",
    "task.environment",
    "task.gymnasium",
    "function",
    "reward",
}
DATA_KEYS = {"task.data", "task.eval_data", "path"}


def overrides_of(config: Config, given: GivenFiles, **arguments: Any) -> list[str]:
    """Stores any functions and data in `given`, and names their files instead."""
    settings = dict(flattened(config))
    if named := settings.keys() & {"experiment", "trial"}:
        raise InputError(f"{min(named)} comes from the trial's name, so remove it from the config")
    for argument, value in arguments.items():
        # In a config, a list is several data sets. As an argument, it is the rows of one.
        is_rows = KEYS[argument] in DATA_KEYS and not isinstance(value, str | os.PathLike | None)
        if value is not None:
            settings[KEYS[argument]] = given.add_data(KEYS[argument], value) if is_rows else value
    settings = {key: plain(key, value, given) for key, value in settings.items()}
    # A pickled function needs the packages and the release of the Python that pickled it.
    if given.has_functions and (not BUNDLED.exists() or "SLUICE_PYTHON" in os.environ):
        settings.setdefault("task.python", sys.executable)
    if isinstance(settings.get("sampling.stop"), str):  # On its own, "[END]" would read as a list.
        settings["sampling.stop"] = [settings["sampling.stop"]]
    words = []
    for key, value in settings.items():
        words.append(
            f"{key}={value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        )
        refuse_secrets(key, os.fsencode(words[-1]))
    return words


def flattened(config: Config) -> Iterator[tuple[str, Any]]:
    """Reads `{"train": {"lr": 1}}` as `{"train.lr": 1}`."""
    for key, value in config.items():
        if "." not in key and isinstance(value, Mapping):
            yield from ((f"{key}.{name}", each) for name, each in value.items())
        else:
            yield key, value


def plain(key: str, value: Any, given: GivenFiles) -> Any:
    """Returns a value that JSON can hold. `key` is the setting or the field that has the value."""
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    is_rows = isinstance(value, list) and key in DATA_KEYS and not all(map(is_source, value))
    if key in DATA_KEYS and (is_rows or not (isinstance(value, list | tuple) or is_source(value))):
        return given.add_data(key, value)
    if isinstance(value, Mapping):
        # The fields of kwargs are the user's own, whatever their names.
        return {
            name: plain(key if key == "kwargs" else name, each, given)
            for name, each in value.items()
        }
    if isinstance(value, list | tuple):
        return [plain(key, each, given) for each in value]
    if callable(value) and key in FUNCTION_KEYS:
        return given.add_function(value)
    if hasattr(value, "tolist"):  # It is NumPy's.
        return value.tolist()
    hint = ". Give its hub id, or the folder that save_pretrained wrote" * key.endswith(".path")
    raise InputError(f"{key}: a {type(value).__name__} cannot be a setting{hint}")


def is_source(value: Any) -> bool:
    """Returns whether this entry of a list names a data set, and so is no row."""
    if isinstance(value, Mapping):
        return "path" in value and "prompt" not in value
    return isinstance(value, str | os.PathLike) or hasattr(value, "to_parquet")

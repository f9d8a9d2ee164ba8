"""Writes a function of a notebook or a script as a Python file that loads without either.

cloudpickle stores such a function with the globals and the closure that it uses. What it takes from
imported modules is imported again.
"""

import base64
import functools
import hashlib
import io
import keyword
import linecache
import marshal
import operator
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import Any

import cloudpickle

from .errors import InputError
from .secrets import refuse_secrets

MAX_BYTES = 16 << 20
CACHED_FUNCTION = type(functools.cache(len))

MODULE = """\
# Sluice's Python API wrote this file. It loads `{name}` as that was when it was given.
import base64
import linecache
import pickle
import sys

if sys.version_info[:2] != {version!r}:
    raise RuntimeError("Python {version[0]}.{version[1]} stored it. Set task.python to that one")
sys.path += [folder for folder in {folders!r} if folder not in sys.path]
linecache.cache.update({sources!r})
PICKLED = {pickled!r}
{name} = pickle.loads(base64.b64decode(PICKLED))
"""


@dataclass
class Call:
    """Unpickles as the result of this call."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.arguments


class FunctionPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Also stores functools' caches, empty, and gives the same bytes in every kernel."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.sources: dict[str, Any] = {}  # Entries for linecache, from which tracebacks quote.

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            # Later versions of this format depend on reference counts.
            return marshal.loads, (marshal.dumps(self.on_its_own(value), 2),)
        if isinstance(value, functools.cached_property):
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        if isinstance(value, CACHED_FUNCTION) and not is_importable(value):
            parameters = value.cache_parameters()
            decorator = Call(functools.lru_cache, (parameters["maxsize"], parameters["typed"]))
            return operator.call, (decorator, value.__wrapped__)
        return super().reducer_override(value)

    def on_its_own(self, code: CodeType) -> CodeType:
        """Moves code to a file of only its own lines.

        If the cell's file or the place in it were stored, a resume would take the same reward for a
        changed one.
        """
        first = code.co_firstlineno
        last = max(line or first for _, line, _, _ in code.co_positions())
        # A lambda shares its line with other things.
        is_lambda = "<lambda>" in code.co_qualname
        lines = [] if is_lambda else linecache.getlines(code.co_filename)[first - 1 : last]
        file = f"<{code.co_qualname} {hashlib.sha256(repr(lines).encode()).hexdigest()[:6]}>"
        self.sources[file] = (0, None, lines, file)
        constants = (self.on_its_own(c) if isinstance(c, CodeType) else c for c in code.co_consts)
        return code.replace(co_filename=file, co_firstlineno=1, co_consts=tuple(constants))


def is_importable(function: Any) -> bool:
    return function.__module__ != "__main__" and "<locals>" not in function.__qualname__


def name_of(function: Any) -> str:
    """Returns the name that metrics and tool calls use. A lambda is called "function"."""
    while isinstance(function, functools.partial):
        function = function.func
    name = str(getattr(function, "__name__", type(function).__name__))
    return name if name.isidentifier() and not keyword.iskeyword(name) else "function"


def module_text(function: Callable[..., Any], name: str) -> str:
    inside = "Make or load it inside a function instead, under functools.cache to do so only once"
    pickler = FunctionPickler(file := io.BytesIO())
    try:
        pickler.dump(function)
    except Exception as error:
        raise InputError(f"{name} uses a value that cannot be stored: {error}. {inside}") from None
    if len(pickled := file.getvalue()) > MAX_BYTES:
        raise InputError(
            f"{name} uses values that are over the limit of {MAX_BYTES >> 20} MiB. {inside}"
        )
    refuse_secrets(name, pickled + repr(pickler.sources).encode())
    return MODULE.format(
        name=name,
        version=sys.version_info[:2],
        folders=users_folders(),
        sources=pickler.sources,
        pickled=base64.b64encode(pickled),
    )


def users_folders() -> list[str]:
    """Returns the entries of sys.path that another process of this Python would not have."""
    folders = (Path(entry).absolute() for entry in sys.path)
    own = (sys.prefix, sys.base_prefix)
    return [str(each) for each in folders if not any(map(each.is_relative_to, own))]

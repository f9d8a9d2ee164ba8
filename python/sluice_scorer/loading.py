"""Finds the function that a config names."""

from __future__ import annotations

import difflib
import functools
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, Callable

from .guard import users_code
from .modules import import_users_module

Function = Callable[..., Any]


class BadFunctionError(Exception):
    """A user's mistake, which is reported without a traceback."""


@users_code()
def load(name: str, builtins: Mapping[str, Function], files: Mapping[str, bytes]) -> Function:
    """Returns the function `name`. `files` holds the text of each file.py as it was at launch."""
    if name in builtins:
        return builtins[name]
    source, _, attribute = name.rpartition(":")
    if not source:
        raise BadFunctionError(
            f"expected file.py:function, package.module:function, or one of {', '.join(builtins)}"
            if builtins
            else "expected file.py:name or package.module:name"
        )
    module = import_file(source, files[source]) if source in files else import_users_module(source)
    function: Function | None = getattr(module, attribute, None)
    if function is None or not callable(function):
        names = [key for key, value in vars(module).items() if callable(value)]
        nearest = difflib.get_close_matches(attribute, names, n=1, cutoff=0.7)
        hint = (
            f". Did you mean '{nearest[0]}'?"
            if nearest
            else f". It has: {', '.join(names) or 'none':.300}"
        )
        raise BadFunctionError(f"{source} has no function '{attribute}'{hint}")
    return function


@functools.cache
def import_file(source: str, text: bytes) -> ModuleType:
    path = Path(source)
    sys.path[:0] = [str(path.parent), str(path.resolve().parent)]  # The file may be a link.
    # The module gets its own name if that is free, so that multiprocessing can find its functions.
    name = path.stem if path.stem not in sys.modules else f"{path.stem}_{len(sys.modules)}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = source
    exec(compile(text, source, "exec", dont_inherit=True), vars(module))
    return module

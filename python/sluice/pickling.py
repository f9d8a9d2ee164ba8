"""Writes a function of a notebook or a script as a Python file that loads without either.

cloudpickle stores such a function with the globals and the closure that it uses. What it takes from
imported modules is imported again.
"""

import base64
import functools
import keyword
import linecache
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .errors import InputError

MAX_BYTES = 16 << 20
SECRET_NAME = re.compile(r"(^|_)(\w*KEY|TOKEN|SECRET|PASSWORD|PASSWD)($|_)")
SHORTEST_SECRET = 8

MODULE = """\
# Sluice's Python API wrote this file. It loads `{name}` as that was when it was given.
import base64
import linecache
import pickle
import sys

if sys.version_info[:2] != {version!r}:
    raise RuntimeError("Python {version[0]}.{version[1]} stored it. Set task.python to that one")
sys.path += [folder for folder in {folders!r} if folder not in sys.path]
linecache.cache.update({source!r})
{name} = pickle.loads(base64.b64decode({pickled!r}))
"""


def name_of(function: Any) -> str:
    """Returns the name that metrics and tool calls use. A lambda is called "function"."""
    while isinstance(function, functools.partial):
        function = function.func
    name = str(getattr(function, "__name__", type(function).__name__))
    return name if name.isidentifier() and not keyword.iskeyword(name) else "function"


def module_text(function: Callable[..., Any], name: str) -> str:
    import cloudpickle  # The `sluice` command imports this package, and must start quickly.

    inside = "Make or load it inside a function instead, under functools.cache to do so only once"
    try:
        pickled = cloudpickle.dumps(function)
    except Exception as error:
        raise InputError(f"{name} uses a value that cannot be stored: {error}. {inside}") from None
    if len(pickled) > MAX_BYTES:
        raise InputError(
            f"{name} uses values that are over the limit of {MAX_BYTES >> 20} MiB. {inside}"
        )
    for variable, value in os.environ.items():
        is_secret = SECRET_NAME.search(variable) and len(value) >= SHORTEST_SECRET
        if is_secret and os.fsencode(value) in pickled and not os.path.exists(value):
            raise InputError(
                f"{name} holds the value of ${variable}, which would be stored with the trial."
                f" Read os.environ[{variable!r}] inside the function instead"
            )
    return MODULE.format(
        name=name,
        version=sys.version_info[:2],
        folders=users_folders(),
        source=source_of(function),
        pickled=base64.b64encode(pickled),
    )


def users_folders() -> list[str]:
    """Returns the entries of sys.path that another process of this Python would not have."""
    folders = (Path(entry).absolute() for entry in sys.path)
    own = (sys.prefix, sys.base_prefix)
    return [str(each) for each in folders if not any(map(each.is_relative_to, own))]


def source_of(function: Any) -> dict[str, Any]:
    """Returns an entry for linecache, with which tracebacks show the lines of a notebook's cell.

    It has only the function's own lines, since the rest of a cell may hold a secret.
    """
    code = getattr(function, "__code__", None)
    if code is None or os.path.exists(code.co_filename):
        return {}
    own = {line for _, _, line in code.co_lines()}
    cell = enumerate(linecache.getlines(code.co_filename), 1)
    lines = [line if number in own else "\n" for number, line in cell]
    return {code.co_filename: (0, None, lines, code.co_filename)}

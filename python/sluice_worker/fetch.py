"""Downloads a model from the hub: its small files, or its weights too.

The launcher (the `sluice` command) sends a request as JSON on standard input. The answer is msgpack
on standard output, in the form that `prepare` uses.
"""

import json
import sys
from typing import Any

import msgpack

from . import model_files
from .errors import UserError


def main() -> None:
    request = json.load(sys.stdin.buffer)
    files = model_files.SMALL_FILES + (model_files.WEIGHTS if request["weights"] else [])
    answer: dict[str, Any]
    try:
        folder = model_files.fetch(request["path"], files, request["key"])
        answer = {"inputs": {"model_folder": str(folder)}}
    except UserError as error:
        answer = {"error": str(error)}
    sys.stdout.buffer.write(msgpack.packb(answer, unicode_errors="replace"))

"""Stores the data and the functions that the API is given in a trial's given/ folder."""

import contextlib
import hashlib
import io
import json
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from .errors import InputError


class GivenFiles:
    """A file's name has the hash of its content, so no launch changes the files of another.

    Used in a `with`, it removes its new files if that block raises.
    """

    def __init__(self, trial: Path) -> None:
        self.folder = trial / "given"
        self.new_files: list[Path] = []
        self.has_functions = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind:
            self.remove()

    def add_data(self, key: str, data: Any) -> str:
        """Returns the path for a config."""
        content, suffix = encode_rows(key, data)
        return str(self.write(key.rpartition(".")[2], suffix, content))

    def add_function(self, function: Callable[..., Any]) -> str:
        """Returns "file.py:name". Each has a file, so that a tool loads nothing of a reward's."""
        from .pickling import module_text, name_of  # The `sluice` command must start quickly.

        self.has_functions = True
        name = name_of(function)
        return f"{self.write(name, '.py', module_text(function, name).encode())}:{name}"

    def write(self, name: str, suffix: str, content: bytes) -> Path:
        path = self.folder / f"{name}_{hashlib.sha256(content).hexdigest()[:12]}{suffix}"
        if path.exists():
            return path
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            # Only its owner can read this file, which is whole and on disk before it has its name.
            with tempfile.NamedTemporaryFile(dir=self.folder) as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
                os.link(file.name, path)
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None
        self.new_files.append(path)
        return path

    def remove(self) -> None:
        """Undoes the writing after a refused launch, unless the folder holds a trial.

        Such a trial may have been given the same content, and so may need the same files.
        """
        with contextlib.suppress(OSError):
            if not self.new_files or list(self.folder.parent.iterdir()) != [self.folder]:
                return
            for path in self.new_files:
                path.unlink()
            for folder in (self.folder, *self.folder.parents[:2]):
                folder.rmdir()


def encode_rows(key: str, data: Any) -> tuple[bytes, str]:
    """Returns the content of a data file, and the file's suffix."""
    if isinstance(data, Mapping):
        raise InputError(
            f"{key}: expected rows, not a {type(data).__name__} with the keys "
            f"{list(data)!s:.200}. Choose a split, as in dataset['train'], or turn columns"
            " into rows with Dataset.from_dict"
        )
    # Only the rows that a Dataset yields have the transform that set_transform gave it.
    if isinstance(form := getattr(data, "format", None), dict) and form["type"] == "custom":
        data = list(data)
    if isinstance(data, Sequence):
        return b"".join(encode_row(key, index, row) for index, row in enumerate(data)), ".jsonl"
    if not hasattr(data, "__len__") or not hasattr(data, "to_parquet"):
        raise InputError(
            f"{key}: expected a Dataset, a DataFrame, a list of dicts or a path, not a"
            f" {type(data).__name__}. Of a stream, take a list of rows"
        )
    try:
        data.to_parquet(file := io.BytesIO())
    except (TypeError, ValueError) as error:
        raise InputError(f"{key}: it cannot be stored as Parquet: {error}") from None
    return file.getvalue(), ".parquet"


def encode_row(key: str, index: int, row: Any) -> bytes:
    def as_list(value: Any) -> Any:
        if not hasattr(value, "tolist"):
            raise TypeError(f"JSON cannot hold a {type(value).__name__}")
        return value.tolist()

    if not isinstance(row, Mapping):
        raise InputError(
            f"{key}: row {index} is a {type(row).__name__}, and not a dict like {{'prompt': ...}}"
        )
    try:
        check_keys(row)
        return f"{json.dumps(dict(row), default=as_list)}\n".encode()
    except (TypeError, ValueError) as error:
        raise InputError(f"{key}: row {index}: {error}") from None


def check_keys(value: Any) -> None:
    """Refuses a key that JSON would silently turn into text."""
    if isinstance(value, Mapping):
        if others := [key for key in value if not isinstance(key, str)]:
            raise TypeError(f"the key {others[0]!r} is not text, and JSON has no other keys")
        value = list(value.values())
    for each in value if isinstance(value, list | tuple) else ():
        check_keys(each)

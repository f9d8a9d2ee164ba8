"""Keeps a user's own modules as they were at launch, so that an edit cannot affect a trial."""

from __future__ import annotations

import ast
import contextlib
import importlib.util
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

# These calls choose their module at run time, so every module beside the calling file counts as
# imported.
IMPORTS_BY_NAME = [b"import_module", b"__import__", b"spec_from_file_location"]
# These were loaded before any code of the user's. They include the machine's sitecustomize.
LOADED_AT_START = set(sys.modules)


def freeze(files: Mapping[str, bytes]) -> None:
    """From now on, a module whose path is in `files` is imported from the text there."""

    from_disk = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
        text = files.get(absolute(loader.path))
        return (
            from_disk(loader, fullname)
            if text is None
            else loader.source_to_code(text, loader.path)
        )

    SourceFileLoader.get_code = get_code  # type: ignore[assignment,method-assign]


def absolute(file: str) -> str:
    """Keeps the path's links, unless it has a "..", which leads out of a link's target."""
    path = Path(file).absolute()
    return str(path.parent.resolve() / path.name if ".." in path.parts else path)


def import_users_module(name: str) -> ModuleType:
    """Imports a module that the config names, which is the user's even if Python loaded it."""
    LOADED_AT_START.discard(name)
    return importlib.import_module(name)


def users_files() -> list[str]:
    """Returns the files of the user's loaded modules, and of the modules they import lazily."""
    names = sys.modules.keys() - LOADED_AT_START
    loaded = [getattr(sys.modules.get(name), "__dict__", {}) for name in names]
    pending = [(each.get("__file__"), each.get("__package__")) for each in loaded]
    found = set()
    while pending:
        file, package = pending.pop()
        if isinstance(file, str) and file not in found and is_users(file):
            found.add(file)
            if any(call in Path(file).read_bytes() for call in IMPORTS_BY_NAME):
                pending += [(str(sibling), package) for sibling in Path(file).parent.glob("*.py")]
            specs = (spec for name in imports_in(file, package) for spec in specs_on_way_to(name))
            pending += [(spec.origin, spec.parent) for spec in specs]
    return sorted(set(map(absolute, found)))


def is_users(file: str) -> bool:
    """Returns false for the standard library, installed packages and Sluice's own modules."""
    path = Path(file)
    if path.suffix != ".py" or {"site-packages", "dist-packages"} & set(path.parts):
        return False
    others = {Path(sysconfig.get_path("stdlib")).resolve(), Path(__file__).resolve().parents[1]}
    # A file of the standard library may be a link to another place, so only folders are resolved.
    return path.is_file() and others.isdisjoint(folder.resolve() for folder in path.parents)


def imports_in(file: str, package: str | None) -> Iterator[str]:
    with contextlib.suppress(SyntaxError, ValueError):  # The import itself will report the error.
        for node in ast.walk(ast.parse(Path(file).read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and (package or not node.level):
                with contextlib.suppress(ImportError):
                    relative = "." * node.level + (node.module or "")
                    module = importlib.util.resolve_name(relative, package)
                    yield from (f"{module}.{alias.name}" for alias in node.names)


def specs_on_way_to(name: str) -> Iterator[ModuleSpec]:
    """Yields the specs of a module's packages and of the module, without running any of them."""
    top, *parts = name.split(".")
    # Every finder is asked for the first part, since an editable package may have one of its own.
    with contextlib.suppress(ImportError, ValueError):  # A reward's loaded file has no spec.
        if (package := importlib.util.find_spec(top)) is None:
            return
        yield package
        for part in parts:
            # The search uses the last name alone, since a namespace package's full name needs its
            # parent imported.
            folders = list(package.submodule_search_locations or [])
            if (spec := PathFinder.find_spec(part, folders)) is None:
                return
            spec.name = f"{package.name}.{part}"
            yield spec
            package = spec

"""Runs in Sluice's own Python: `run_worker.py prepare|fetch|serve|survey|to_wandb [ARG ...]`."""

import importlib
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any


class FinderWithoutTorch(PathFinder):
    """Makes torch look as if it were not installed, however a library asks for it.

    Where torch is installed for its C++ libraries, transformers would spend seconds importing it.
    """

    @classmethod
    def find_spec(cls, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return None if fullname == "torch" else super().find_spec(fullname, path, target)


if __name__ == "__main__":
    sys.path.insert(0, os.path.dirname(__file__))
    sys.meta_path[sys.meta_path.index(PathFinder)] = FinderWithoutTorch
    # This silences the warning that torch is absent.
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    importlib.import_module(f"sluice_worker.{sys.argv[1]}").main(*sys.argv[2:])

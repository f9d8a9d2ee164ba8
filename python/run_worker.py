"""Runs in Sluice's own Python: `run_worker.py prepare|serve|survey|to_wandb [ARGUMENT ...]`."""

import importlib
import os
import sys

if __name__ == "__main__":
    sys.path.insert(0, os.path.dirname(__file__))
    # Where it is installed for its C++ libraries, transformers would spend seconds on importing it.
    sys.modules["torch"] = None  # type: ignore[assignment]
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")  # That torch is absent.
    importlib.import_module(f"sluice_worker.{sys.argv[1]}").main(*sys.argv[2:])

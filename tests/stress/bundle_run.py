#!/usr/bin/env python3
"""The `run` of a GPU bundle: ./run [--device cuda|strict|cpu] [--logs DIR] [WORD ...]

It points the programs at this Python's PyTorch, and runs `sluice doctor` and then gpu-check.
"""

import importlib.util
import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

TOP = Path(__file__).resolve().parent
MODULES = ["torch", "transformers", "tokenizers", "safetensors", "numpy", "jinja2", "msgpack"]
MODULES += ["psutil", "yaml", "pytest"]


def link_pytorch():
    if missing := [name for name in MODULES if not importlib.util.find_spec(name)]:
        sys.exit(
            f"{sys.executable} lacks {', '.join(missing)}. Run this with a Python that has them"
        )
    site = Path(importlib.util.find_spec("torch").origin).parents[1]
    if not metadata.version("torch").startswith("2.11.") or not (site / "nvidia/cu13").exists():
        sys.exit(f"The programs need PyTorch 2.11 for CUDA 13, and {site} has another build")
    link = TOP / "site"
    link.unlink(missing_ok=True)
    link.symlink_to(site)


def main():
    link_pytorch()
    os.environ |= {
        "SLUICE_TEST_BIN": str(TOP / "bin"),
        "SLUICE_PYTHON": sys.executable,  # A link to it would lose its packages.
        "PYTHONUNBUFFERED": "1",
    }
    if not {"-h", "--help"} & set(sys.argv):
        if subprocess.call([TOP / "bin" / "sluice", "doctor"]) != 0:
            print("The checks go on. They need neither datasets, pyarrow nor gymnasium.")
        print(flush=True)
    os.environ["PYTHONPATH"] = str(TOP / "tests" / "python" / "support")
    os.execv(sys.executable, [sys.executable, TOP / "tests/stress/gpu_check.py", *sys.argv[1:]])


if __name__ == "__main__":
    main()

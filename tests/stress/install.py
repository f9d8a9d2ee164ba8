"""Installs the last commit with pip from a git URL, which compiles it afresh, and uses it."""

import subprocess
import sys
import tempfile
from pathlib import Path

import tiny
from harness import ROOT, Project
from installed import use_installation


def main():
    with tempfile.TemporaryDirectory(prefix="sluice-install-") as name:
        home, model, folder = (Path(name, part) for part in ("environment", "model", "project"))
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        pip = [home / "bin" / "pip", "install", "--quiet"]
        subprocess.run([*pip, f"git+{ROOT.as_uri()}", "openai"], check=True, cwd=name)
        for part in (tiny.model(), tiny.tokenizer()):
            part.save_pretrained(model)
        folder.mkdir()
        use_installation(Project(folder, model), home)
    print("The README's commands, the Python API and the example agent have all run.")


if __name__ == "__main__":
    main()

"""Breaks each rule of rules.yaml in turn, in a copy of the source: the simulator must then fail."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import yaml

from builds import Build
from harness import ROOT


class Rule(NamedTuple):
    name: str
    file: str
    kept: str
    broken: str


RULES = [
    Rule(name, file, *code)
    for file, rules in yaml.safe_load(Path(__file__).with_name("rules.yaml").read_text()).items()
    for name, code in rules.items()
]


def copy_source(folder):
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).splitlines():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)


def violation(build, seeds):
    """What the simulator found, if anything."""
    build.make("simulate")
    result = subprocess.run([build.bin / "simulate", str(seeds)], capture_output=True, text=True)
    if result.returncode == 0:
        return None
    return (result.stdout + result.stderr).strip().split("\n")[0] or f"signal {-result.returncode}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the rules whose names have one of these")
    parser.add_argument("--seeds", type=int, default=5000, help="the most for one rule")
    parser.add_argument(
        "--lint", action="store_true", help="only check that each rule's code exists"
    )
    options = parser.parse_args()
    if lost := [rule for rule in RULES if (ROOT / rule.file).read_text().count(rule.kept) != 1]:
        sys.exit("\n".join(f"{rule.file} must have this just once: {rule.kept}" for rule in lost))
    if options.lint:
        return
    rules = [rule for rule in RULES if any(word in rule.name for word in options.words or [""])]
    caught = 0
    with tempfile.TemporaryDirectory() as name:
        source = Path(name)
        copy_source(source)
        os.environ["CCACHE_BASEDIR"] = name
        build = Build(source / "build", source=source)
        assert violation(build, 100) is None, "it fails with no rule broken"
        for rule in rules:
            file = source / rule.file
            whole = file.read_text()
            file.write_text(whole.replace(rule.kept, rule.broken))
            found = violation(build, options.seeds)
            file.write_text(whole)
            caught += found is not None
            print(f"{rule.name}\n    {found or 'NOT CAUGHT':.150}", flush=True)
    print(f"The simulator caught {caught} of {len(rules)}")
    sys.exit(caught < len(rules))


if __name__ == "__main__":
    main()

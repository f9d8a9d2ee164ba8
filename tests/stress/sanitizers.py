"""Runs the unit tests, the simulator and real trials with faults, under each sanitizer."""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from builds import Build
from harness import ROOT

KINDS = {"address": "address,undefined,float-cast-overflow", "thread": "thread"}
SUPPRESSIONS = Path(__file__).with_name("thread.supp")
FILES = [
    "trials/test_supervision.py",
    "trials/test_resume.py",
    "commands/test_commands.py",
    "models/test_broadcast.py",
    "models/test_learners.py",
]
TRIALS = [
    *(f"tests/python/{name}" for name in FILES),
    "-k",
    "not stay_flat",  # A sanitizer holds freed memory back.
]


def environment(build, reports):
    """A report from any process, however it ends, lands in a file."""
    common = f"log_path={reports}/report"
    return os.environ | {
        "SLUICE_TEST_BIN": str(build.bin),
        "ASAN_OPTIONS": f"{common}:verify_asan_link_order=0",  # Some tests preload a library.
        "UBSAN_OPTIONS": f"{common}:print_stacktrace=1",
        "TSAN_OPTIONS": f"{common}:suppressions={SUPPRESSIONS}",
        "OMP_NUM_THREADS": "1",  # TSan cannot see OpenMP's barriers.
    }


def passes(kind):
    flags = f"-g1 -fsanitize={KINDS[kind]} -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS"
    build = Build(
        ROOT / f"build-{kind}", "-DCMAKE_BUILD_TYPE=None", f"-DCMAKE_CXX_FLAGS=-Og {flags}"
    )
    commands = {"unit-tests": [build.bin / "unit-tests"]}
    if kind == "address":  # The simulator has one thread.
        commands["simulate"] = [build.bin / "simulate", "200"]
    commands["sluice"] = [sys.executable, "-m", "pytest", *TRIALS]
    build.make(*commands)

    reports = build.folder / "reports"
    shutil.rmtree(reports, ignore_errors=True)
    reports.mkdir()
    statuses = [
        subprocess.call(command, cwd=ROOT, env=environment(build, reports))
        for command in commands.values()
    ]
    found = sorted(reports.iterdir())
    print(f"{KINDS[kind]}: {len(found)} reports", *found, sep="\n    ", flush=True)
    return not found and not any(statuses)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS), help=", ".join(KINDS))
    results = [passes(kind) for kind in parser.parse_args().kinds]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()

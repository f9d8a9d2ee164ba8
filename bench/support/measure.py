"""What the benchmarks beside peers share: figures with their spread, and one table of them."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import psutil

BENCH = Path(__file__).resolve().parents[1]
# As Sluice's engines have it: freed memory is kept, and is in huge pages.
FAST_ALLOCATOR = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 40),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}


@dataclass(frozen=True)
class Figure:
    of: str
    values: Sequence[float]
    unit: str = "s"

    @property
    def value(self) -> float:
        return median(self.values)

    def __str__(self) -> str:
        digits = ",.0f" if self.value >= 1000 else ".3g"
        spread = f" ({min(self.values):{digits}} to {max(self.values):{digits}})"
        return f"{self.of} {self.value:{digits}} {self.unit}{spread * (len(self.values) > 1)}"


@dataclass(frozen=True)
class Ratio:
    """Of two medians. Without a bound it is shown, and no more."""

    name: str
    top: Figure
    bottom: Figure
    at_least: float | None = None
    at_most: float | None = None

    @property
    def value(self) -> float:
        return self.top.value / self.bottom.value

    @property
    def holds(self) -> bool:
        most = self.value if self.at_most is None else self.at_most
        return (self.at_least or 0) <= self.value <= most

    def __str__(self) -> str:
        bounds = {"at least": self.at_least, "at most": self.at_most}
        target = ", ".join(
            f"{words} {bound}" for words, bound in bounds.items() if bound is not None
        )
        verdict = f"{target}: {'holds' if self.holds else 'MISSED'}" if target else ""
        return f"{self.name:38}{self.value:7.2f}  {verdict:21} {self.top} / {self.bottom}"


def report(ratios: Iterator[Ratio]) -> None:
    """Prints each as it comes, and exits with 1 if any target is missed."""
    cpu = next(line for line in Path("/proc/cpuinfo").read_text().splitlines() if "name" in line)
    print(f"{cores()} cores of{cpu.partition(':')[2]}. Medians, with least and most", flush=True)
    missed = False
    for ratio in ratios:
        print(ratio, flush=True)
        missed |= not ratio.holds
    sys.exit(missed)


def cores() -> int:
    return len(os.sched_getaffinity(0))


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="sluice-bench-") as name:
        yield Path(name)


def peer_command(script: str, *arguments: Any) -> list[str]:
    return [sys.executable, str(BENCH / "peers" / script), *map(str, arguments)]


def ask_peer(script: str, *arguments: Any) -> Any:
    """The JSON on its last line. It has the faster allocator."""
    command = peer_command(script, *arguments)
    output = subprocess.check_output(command, env=os.environ | FAST_ALLOCATOR, text=True)
    return json.loads(output.splitlines()[-1])


def peak_gigabytes(process: subprocess.Popen[bytes], actor: str = "") -> float:
    """The PSS of it and its descendants, or of one actor, until it ends.

    Looking slows them, so time another run.
    """
    peak = 0
    while process.poll() is None:
        total = 0
        root = psutil.Process(process.pid)
        for member in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                if not actor or actor in member.cmdline():
                    total += member.memory_full_info().pss
        peak = max(peak, total)
        time.sleep(0.1)
    if process.returncode != 0:
        sys.exit(f"{process.args!s} failed")
    return peak / 1e9

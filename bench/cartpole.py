"""Times configs/cartpole.yaml from launch to exit on five seeds, beside Stable-Baselines3."""

import sys
import time
from collections.abc import Iterator
from statistics import median

from support.measure import Figure, Ratio, ask_peer, report, scratch
from support.trials import CONFIGS, run_trial

CONFIG = CONFIGS / "cartpole.yaml"
SEEDS = range(1, 6)
TARGET = 475
PEER_SETTINGS = ("defaults", "zoo", "sluice")


def time_sluice(seed: int) -> float:
    with scratch() as runs:
        start = time.monotonic()
        last = run_trial(CONFIG, runs / "cartpole" / "t", f"seed={seed}", quiet=True)[-1]
        seconds = time.monotonic() - start
    if last["reward"] < TARGET:
        sys.exit(f"seed {seed} ended at {last['reward']}")
    return seconds


def time_peer(settings: str, seed: int) -> float:
    start = time.time()
    return float(ask_peer("sb3_peer.py", settings, seed, TARGET) - start)


def compare() -> Iterator[Ratio]:
    ours = Figure("Sluice", [time_sluice(seed) for seed in SEEDS])
    theirs = {name: [time_peer(name, seed) for seed in SEEDS] for name in PEER_SETTINGS}
    best = min(theirs, key=lambda name: median(theirs[name]))
    for name, seconds in theirs.items():
        yield Ratio(
            f"CartPole to {TARGET}",
            ours,
            Figure(f"SB3 ({name})", seconds),
            at_most=0.2 if name == best else None,
        )


if __name__ == "__main__":
    report(compare())

"""Trains on samples of uneven length, of up to 2k tokens, at staleness 2.

It measures the share of the server's time that goes into prefilling them again, and the step's time
beside that of a server that always interrupts them, and beside TRL's.
"""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from support.measure import Figure, Ratio, ask_peer, report, scratch
from support.workload import LONG_SAMPLES

STEPS, TRL_STEPS = 10, 2


def train(folder: Path, interrupt: str) -> tuple[Figure, Figure, str]:
    """Returns the mean step, the share of prefilling again, and the dtype."""
    settings = [
        f"train.steps={STEPS}",
        "train.max_staleness=2",
        "generation.interrupt=" + interrupt,
    ]
    rows, dtype = LONG_SAMPLES.run_sluice(folder, interrupt, *settings)
    assert max(row["staleness"] for row in rows) == 2
    assert 0 < fmean(row["truncated"] for row in rows) < 0.5
    # Steps overlap and come in bursts, so only their mean over the whole trial says anything.
    step = Figure(f"interrupt={interrupt}", [fmean(row["step_time"] for row in rows)])
    share = Figure("prefilling again", [100 * fmean(row["reprefill_share"] for row in rows)], "%")
    return step, share, dtype


def compare() -> Iterator[Ratio]:
    whole = Figure("the server's time", [100], "%")
    with scratch() as folder:
        LONG_SAMPLES.write_model(folder / "model")
        LONG_SAMPLES.write_prompts(folder / "prompts.jsonl", STEPS)
        step, share, dtype = train(folder, "auto")
        yield Ratio("Long samples, prefilling again", share, whole, at_most=0.05)
        interrupted_step, interrupted_share, _ = train(folder, "true")
        yield Ratio("The same, always interrupted", interrupted_share, whole)
        yield Ratio("Long-sample step, against that", interrupted_step, step)
        arguments = [folder, "long-samples", f"--steps={TRL_STEPS}", f"--dtype={dtype}"]
        trl = Figure("TRL", ask_peer("trl_peer.py", *arguments))
        yield Ratio(f"Long-sample step in {dtype}", trl, step)


if __name__ == "__main__":
    report(compare())

"""Trains on samples of uneven length, of up to 2k tokens, at staleness 2.

It measures the share of the server's time that goes into prefilling them again, and the step's time
beside that of a server that always interrupts them, and beside TRL's.
"""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from support.measure import Figure, Ratio, ask_peer, report, scratch
from support.workload import LONG_SAMPLES

STEPS, TRL_STEPS = 8, 1


def train(folder: Path, interrupt: str) -> tuple[dict[str, Figure], str]:
    """Returns the times of the mean step, by their metrics' names, and the dtype."""
    settings = [f"train.steps={STEPS}", "train.max_staleness=2"]
    rows, dtype = LONG_SAMPLES.run_sluice(
        folder, interrupt, *settings, f"generation.interrupt={interrupt}"
    )
    assert max(row["staleness"] for row in rows) == 2
    assert 0 < fmean(row["truncated"] for row in rows) < 0.5
    # Steps overlap and come in bursts, so only their mean over the whole trial says anything.
    keys = ["step_time", "server_time", "reprefill_time"]
    return {key: Figure(key, [fmean(row[key] for row in rows)]) for key in keys}, dtype


def compare() -> Iterator[Ratio]:
    with scratch() as folder:
        LONG_SAMPLES.write_model(folder / "model")
        LONG_SAMPLES.write_prompts(folder / "prompts.jsonl", STEPS)
        auto, dtype = train(folder, "auto")
        again, whole, step = auto["reprefill_time"], auto["server_time"], auto["step_time"]
        yield Ratio("Long samples, prefilling again", again, whole, at_most=0.05)
        always, _ = train(folder, "true")
        yield Ratio("The same, always interrupted", always["reprefill_time"], always["server_time"])
        yield Ratio("Its step, over that of auto", always["step_time"], step)
        arguments = [folder, "long-samples", f"--steps={TRL_STEPS}", f"--dtype={dtype}"]
        trl = Figure("TRL", ask_peer("trl_peer.py", *arguments))
        yield Ratio(f"Long-sample step in {dtype}", trl, step)


if __name__ == "__main__":
    report(compare())

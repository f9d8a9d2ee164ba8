"""Times a training step in Sluice, in TRL and at the matrix limit, and compares peak memory."""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from support.measure import Figure, Ratio, ask_peer, peak_gigabytes, peer_command, report, scratch
from support.trials import ON_CPU
from support.workload import WORKLOADS, matrix_limit, share_wanted


def compare_time(
    folder: Path, name: str, steps: int, share: float, share_with_amx: float
) -> Iterator[Ratio]:
    """Times `steps` steps, after one to warm up. The targets are shares of the matrix limit."""
    work = WORKLOADS[name]
    work.write_model(folder / "model")
    work.write_prompts(folder / "prompts.jsonl", steps + 1)
    rows, dtype = work.run_sluice(folder, "time", f"train.steps={steps + 1}")
    assert all((row["tokens"], row["skipped_tokens"]) == (work.tokens_per_step, 0) for row in rows)
    sluice = Figure("Sluice", [row["step_time"] for row in rows[1:]])
    title = f"{name.capitalize()} step"
    yield Ratio(
        f"{title}, share of the limit",
        matrix_limit(4 * work.forward_flop, dtype),
        sluice,
        at_least=share_wanted(dtype, share, share_with_amx),
    )
    trl = ask_peer("trl_peer.py", folder, name, f"--steps={steps + 1}", f"--dtype={dtype}")
    yield Ratio(f"{title} in {dtype}", Figure("TRL", trl[1:]), sluice)


def compare_memory(folder: Path, name: str) -> Ratio:
    """Over two steps, since TRL has no moments in its first. It has the default allocator."""
    work = WORKLOADS[name]
    ours = peak_gigabytes(work.start_sluice(folder, "memory", *ON_CPU, "train.steps=2"))
    dtype = work.dtype_of(folder, "memory")
    command = peer_command("trl_peer.py", folder, name, "--steps=2", f"--dtype={dtype}")
    theirs = peak_gigabytes(subprocess.Popen(command, stdout=sys.stderr))
    return Ratio(
        f"{name.capitalize()} step, peak memory",
        Figure("Sluice", [ours], "GB"),
        Figure("TRL", [theirs], "GB"),
        at_most=0.8,
    )


def compare(steps: int = 2) -> Iterator[Ratio]:
    with scratch() as folder:
        yield from compare_time(folder, "reference", steps, share=0.75, share_with_amx=0.35)
        yield compare_memory(folder, "reference")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2, help="timed steps, after one to warm up")
    report(compare(parser.parse_args().steps))

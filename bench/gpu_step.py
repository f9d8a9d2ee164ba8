"""Times the GPU workload: decode steps, the learner, an update's pause, and whole steps.

The whole steps are compared with those of plain PyTorch.
"""

import argparse
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean, median

import psutil
import torch

from peers.plain_peer import PlainPeer
from support.step_costs import step_costs
from support.trials import ON_CPU, read_metrics
from support.workload import GPU, GPU_IN_MINIATURE, Workload

TARGET_RATIO = 3
TARGET_PAUSE_MS = 50
TARGET_DECODE_MS = {512: 3.8, 8192: 28}  # By the context's length. These are an H100's.
TARGET_MFU = 0.44
H100_FLOPS = 989e12  # Its peak for dense bfloat16 matmuls.
MISSED_TARGET = 33  # The exit status, which gpu-check tells from a failure.
STEPS = 2  # After one to warm up.
PAUSES = 3
DECODE_STEPS = 10
SETTINGS = ["train.steps=1000"]
# Small steps and room to run ahead, so that updates come in the middle of decoding.
OVERLAPPING = ["train.groups_per_step=2", "train.max_staleness=4", "rollout.max_concurrent=2"]
OVERLAPPING += ["generation.interrupt=true"]


def watch(
    work: Workload, trial: Path, read: Callable[[Path], list[float]], count: int, *overrides: str
) -> list[float]:
    """Kills the trial once it has that many figures: its last checkpoint would take long."""
    with work.start_sluice(trial.parents[1], trial.name, *SETTINGS, *overrides) as launcher:
        try:
            while len(figures := read(trial)) < count:
                if launcher.poll() is not None:
                    sys.exit("the trial ended early")
                time.sleep(0.1)
        finally:
            actors = psutil.Process(launcher.pid).children() if launcher.poll() is None else []
            launcher.kill()
    # Until they have gone, the next trial would find their memory taken.
    psutil.wait_procs(actors, timeout=20)
    return figures[:count]


def step_seconds(trial: Path) -> list[float]:
    return [row["step_time"] for row in read_metrics(trial)[1:]]


def decode_ms(work: Workload, device: str, context: int) -> float:
    sampled = context - work.prompt_tokens
    request = {"groups": work.groups_per_step, "prompt": work.prompt_tokens, "sampled": sampled}
    costs = step_costs(work.shape, device, decode=request | {"steps": DECODE_STEPS})
    return 1e3 * float(median(costs["seconds"]))


def pauses_ms(trial: Path) -> list[float]:
    log = trial / "logs" / "generation-0.log"
    text = log.read_text() if log.exists() else ""
    return [float(found) for found in re.findall(r"held decoding up for (\S+) ms", text)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--device",
        choices=["cuda", "strict", "cpu"],
        default="cuda",
        help="the last two try this script on a miniature of the workload, which has no targets",
    )
    parser.add_argument("--folder", type=Path, help="a new folder in which to leave the trials")
    options = parser.parse_args()
    os.environ["SLUICE_TEST_DEVICE"] = options.device
    on_gpu = options.device == "cuda"
    device = "cuda" if on_gpu else "cpu"  # PyTorch's.
    work, dtype = (GPU, "bfloat16") if on_gpu else (GPU_IN_MINIATURE, "float32")
    if options.device == "cpu":
        placed = [*ON_CPU, "model.dtype=float32"]
    else:
        placed = ["learner.gpus=0.5", "generation.gpus=0.5", "model.dtype=bfloat16"]

    contexts = TARGET_DECODE_MS if on_gpu else {work.prompt_tokens + 8: 0}
    decodes = {context: decode_ms(work, options.device, context) for context in contexts}

    with tempfile.TemporaryDirectory() as name:
        folder = (options.folder or Path(name)).resolve()
        with torch.device(device):
            work.write_model(folder / "model", getattr(torch, dtype))
        torch.cuda.empty_cache()
        work.write_prompts(folder / "prompts.jsonl", STEPS + 1)
        ours = watch(work, folder / "bench" / "steps", step_seconds, STEPS, *placed)
        learning = fmean(
            row["learning_time"] for row in read_metrics(folder / "bench" / "steps")[1:]
        )
        pauses = watch(work, folder / "bench" / "pauses", pauses_ms, PAUSES, *placed, *OVERLAPPING)
        peer = PlainPeer(work, folder / "model", device, getattr(torch, dtype))
        theirs = [peer.seconds_for_a_step() for _ in range(STEPS + 1)][1:]

    ratio = fmean(theirs) / fmean(ours)
    mfu = 3 * work.forward_flop / learning / H100_FLOPS
    findings = {
        f"step {fmean(ours):.2f} s, {ratio:.2f} times as fast as PyTorch": ratio >= TARGET_RATIO,
        f"MFU {mfu:.0%}": mfu >= TARGET_MFU,
        f"pause {max(pauses):.1f} ms": max(pauses) < TARGET_PAUSE_MS,
    }
    for context, ms in decodes.items():
        findings[f"decode at {context} {ms:.1f} ms"] = ms <= contexts[context]
    missed = [text for text, holds in findings.items() if on_gpu and not holds]
    marked = [text + " (MISSED)" * (text in missed) for text in findings]
    print("On the GPU:" if on_gpu else "In miniature:", "; ".join(marked))
    if missed:
        sys.exit(MISSED_TARGET)


if __name__ == "__main__":
    main()

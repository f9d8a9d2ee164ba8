"""Compares a trial's peak memory on the CPU with `sluice plan`, for Qwen3-0.6B's shape.

The model trains for two steps and is saved. It is then resumed for a third step, and exported. This
takes about 18 GB of memory and 30 GB of disk.
"""

import json
import subprocess
from collections.abc import Iterator

import torch

from support.measure import Figure, Ratio, peak_gigabytes, report, scratch
from support.trials import BIN, ON_CPU
from support.workload import Workload, shape

QWEN3_0_6B = shape("qwen3", 151936, 1024, 3072, 28, 16, 8) | {"head_dim": 128}
WORKLOAD = Workload(QWEN3_0_6B, groups_per_step=2, group_size=4, prompt_tokens=128, new_tokens=64)


def compare() -> Iterator[Ratio]:
    with scratch() as folder:
        WORKLOAD.write_model(folder / "model", torch.bfloat16)
        WORKLOAD.write_prompts(folder / "prompts.jsonl", 3)
        settings = [*ON_CPU, "checkpoint.every=1", "checkpoint.keep=1"]
        peaks = {}
        for name, words in (("run", ["train.steps=2"]), ("resume", ["train.steps=3", "--resume"])):
            peaks[name] = peak_gigabytes(WORKLOAD.start_sluice(folder, "t", *settings, *words))
        export = [BIN / "sluice", "export", folder / "bench" / "t", folder / "exported"]
        exporting = peak_gigabytes(subprocess.Popen([*export, "--dtype=bfloat16"]))

        command = [BIN / "sluice", "plan", "config.yaml", "experiment=bench", "train.steps=2"]
        plan = json.loads(subprocess.check_output([*command, *settings, "--json"], cwd=folder))
        planned = Figure("plan", [plan["host"]["bytes"] / 1e9], "GB")
        for name, peak in peaks.items():
            figure = Figure(name, [peak], "GB")
            yield Ratio(f"The peak of the {name} over the plan", figure, planned, 0.85, 1.15)
        yield Ratio(
            "The peak of the export over the plan", Figure("export", [exporting], "GB"), planned
        )


if __name__ == "__main__":
    report(compare())

"""Times a trial whose rewards have a long tail of waits, at staleness 0, at 4, and reproducibly."""

import json
import random
from collections.abc import Iterator
from pathlib import Path

from support.measure import Figure, Ratio, report, scratch
from support.workload import TINY

STEPS = 200
REWARD = """import random, time
def reward(completions, wait, **_):
    time.sleep(wait[0])
    return [random.random() for _ in completions]
"""


def seconds(folder: Path, staleness: int, *, reproducible: bool = False) -> Figure:
    name = f"staleness-{staleness}" + "-reproducible" * reproducible
    settings = ["task.reward=waiting.py:reward", "task.reward_processes=40", "task.shuffle=false"]
    settings += [f"train.steps={STEPS}", f"train.max_staleness={staleness}"]
    settings += ["train.reproducible=true"] * reproducible
    rows, _ = TINY.run_sluice(folder, name, *settings)
    ledger = map(json.loads, (folder / "bench" / name / "ledger.jsonl").read_text().splitlines())
    trained = sorted(row["prompt"] for row in ledger if row["outcome"] == "trained")
    assert trained == list(range(STEPS * TINY.groups_per_step)), "a row was dropped"
    return Figure(name.replace("-", " "), [sum(row["step_time"] for row in rows)])


def compare() -> Iterator[Ratio]:
    with scratch() as folder:
        TINY.write_model(folder / "model")
        (folder / "waiting.py").write_text(REWARD)
        waits = random.Random(1)
        with (folder / "prompts.jsonl").open("w") as file:
            for row in range((STEPS + 4) * TINY.groups_per_step):
                wait = 0.2 * waits.lognormvariate(0, 1)
                print(json.dumps({"prompt": f"row {row}", "wait": wait}), file=file)
        usual = seconds(folder, 4)
        yield Ratio("Long tail, nothing dropped", seconds(folder, 0), usual, 2.7)
        yield Ratio("Long tail, reproducible", seconds(folder, 4, reproducible=True), usual)


if __name__ == "__main__":
    report(compare())

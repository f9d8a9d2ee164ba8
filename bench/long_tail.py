"""Times a trial whose rewards have a long tail of waits, at staleness 0 and at 4."""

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


def seconds(folder: Path, staleness: int) -> Figure:
    name = f"staleness-{staleness}"
    settings = ["task.reward=waiting.py:reward", "task.reward_processes=40", "task.shuffle=false"]
    settings += [f"train.steps={STEPS}", f"train.max_staleness={staleness}"]
    rows, _ = TINY.run_sluice(folder, name, *settings)
    ledger = map(json.loads, (folder / "bench" / name / "ledger.jsonl").read_text().splitlines())
    trained = sorted(row["prompt"] for row in ledger if row["outcome"] == "trained")
    assert trained == list(range(STEPS * TINY.groups_per_step)), "a row was dropped"
    return Figure(f"staleness {staleness}", [sum(row["step_time"] for row in rows)])


def compare() -> Iterator[Ratio]:
    with scratch() as folder:
        TINY.write_model(folder / "model")
        (folder / "waiting.py").write_text(REWARD)
        waits = random.Random(1)
        with (folder / "prompts.jsonl").open("w") as file:
            for row in range(STEPS * TINY.groups_per_step):
                wait = 0.2 * waits.lognormvariate(0, 1)
                print(json.dumps({"prompt": f"row {row}", "wait": wait}), file=file)
        yield Ratio("Long tail, nothing dropped", seconds(folder, 0), seconds(folder, 4), 2.7)


if __name__ == "__main__":
    report(compare())

"""Times a reference step in which three groups of four have equal rewards, and so are skipped."""

from collections.abc import Iterator
from pathlib import Path

from support.measure import Figure, Ratio, report, scratch
from support.workload import REFERENCE

STEPS = 3
REWARD = """import itertools, random
calls = itertools.count()
def reward(completions, **_):
    differ = next(calls) % 4 == 0
    return [random.random() * differ for _ in completions]
"""


def seconds(folder: Path, name: str, skipped: float, *settings: str) -> Figure:
    rows, _ = REFERENCE.run_sluice(folder, name, f"train.steps={STEPS + 1}", *settings)
    assert all(row["skipped_tokens"] == skipped * row["tokens"] for row in rows)
    return Figure(name, [row["step_time"] for row in rows[1:]])


def compare() -> Iterator[Ratio]:
    with scratch() as folder:
        REFERENCE.write_model(folder / "model")
        REFERENCE.write_prompts(folder / "prompts.jsonl", STEPS + 1)
        (folder / "equal.py").write_text(REWARD)
        settings = ["task.reward=equal.py:reward", "task.reward_processes=1"]
        equal = seconds(folder, "equal", 0.75, *settings)
        yield Ratio(
            "Equal rewards in 3 of 4 groups", equal, seconds(folder, "mixed", 0), None, 0.55
        )


if __name__ == "__main__":
    report(compare())

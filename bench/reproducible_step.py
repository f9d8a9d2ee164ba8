"""Times the reference step with train.reproducible and without."""

from collections.abc import Iterator

from support.measure import Figure, Ratio, report, scratch
from support.workload import REFERENCE


def compare(steps: int = 2) -> Iterator[Ratio]:
    """Times `steps` steps of each kind, after one to warm up."""
    with scratch() as folder:
        REFERENCE.write_model(folder / "model")
        REFERENCE.write_prompts(folder / "prompts.jsonl", steps + 1)

        def seconds(name: str, setting: str) -> Figure:
            rows, _ = REFERENCE.run_sluice(folder, name, f"train.steps={steps + 1}", setting)
            return Figure(name, [row["step_time"] for row in rows[1:]])

        usual = seconds("usual", "train.reproducible=false")
        exact = seconds("reproducible", "train.reproducible=true")
        yield Ratio("Reference step, reproducible", exact, usual, at_most=1.15)


if __name__ == "__main__":
    report(compare())

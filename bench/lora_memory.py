"""Compares the learner's peak memory on the reference step, with LoRA and without."""

from collections.abc import Iterator

from support.measure import Figure, Ratio, peak_gigabytes, report, scratch
from support.trials import ON_CPU
from support.workload import REFERENCE

STEPS = 2


def compare() -> Iterator[Ratio]:
    with scratch() as folder:
        REFERENCE.write_model(folder / "model")
        REFERENCE.write_prompts(folder / "prompts.jsonl", STEPS)
        figures = []
        for name, rank in (("LoRA", "16"), ("full", "null")):
            settings = [*ON_CPU, f"train.steps={STEPS}", f"model.lora_rank={rank}"]
            launcher = REFERENCE.start_sluice(folder, name, *settings)
            figures.append(Figure(name, [peak_gigabytes(launcher, "learner-0")], "GB"))
        yield Ratio("The learner's peak memory", figures[0], figures[1], at_most=0.5)


if __name__ == "__main__":
    report(compare())

"""Times a training step with long prompts in Sluice, in TRL and at the matrix limit."""

from collections.abc import Iterator

from reference_step import compare_time
from support.measure import Ratio, report, scratch


def compare() -> Iterator[Ratio]:
    with scratch() as folder:
        yield from compare_time(folder, "long-prompt", steps=2, share=0.7, share_with_amx=0.3)


if __name__ == "__main__":
    report(compare())

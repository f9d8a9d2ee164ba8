"""Times the reference step on Qwen3.5's and Qwen3-MoE's shapes, beside TRL and the matrix limit."""

from collections.abc import Iterator

from reference_step import compare_time
from support.measure import Ratio, report, scratch


def compare() -> Iterator[Ratio]:
    for name in ("qwen3.5", "qwen3-moe"):
        with scratch() as folder:
            yield from compare_time(folder, name, steps=2, share=0.5, share_with_amx=0.25)


if __name__ == "__main__":
    report(compare())

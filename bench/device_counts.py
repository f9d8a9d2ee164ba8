"""Counts what a decode step and a learner's pass ask of the strict device."""

from collections.abc import Iterator
from typing import Any

from support.measure import Figure, Ratio, report
from support.step_costs import step_costs
from support.workload import shape

FEW, MANY = 2, 4  # Layers. What the two counts share is the work outside the layers.


def counts(layers: int, **request: Any) -> Any:
    return step_costs(shape("qwen2", 1000, 64, 128, layers, 4, 2), "strict", **request)


def decode_step(layers: int, prompt: int) -> Any:
    return counts(layers, decode={"groups": 32, "prompt": prompt, "sampled": 3, "steps": 1})


def compare() -> Iterator[Ratio]:
    step, layers = Figure("in", [1], "step"), Figure("in", [MANY - FEW], "layers")
    near, far, deep = decode_step(FEW, 16), decode_step(FEW, 512), decode_step(MANY, 16)
    graphs = Figure(f"beside {far['launches']} kernels,", [far["graph_launches"]], "graph")
    yield Ratio("Decode step, graph launches", graphs, step, 1, 1)
    kernels = Figure("decoding", [deep["graph_kernels"] - near["graph_kernels"]], "kernels")
    yield Ratio("Decode step, kernels a layer", kernels, layers, at_most=12)
    yield Ratio("Decode step, waits", Figure("host", [deep["waits"]], "wait"), step, 1, 1)
    yield Ratio(
        "Decode step, growth of uploads",
        Figure("prompts of 512", [far["bytes_to_device"]], "bytes"),
        Figure("of 16", [near["bytes_to_device"]], "bytes"),
        at_most=1,
    )
    waits = counts(MANY, learner_pass=True)["waits"] - counts(FEW, learner_pass=True)["waits"]
    yield Ratio("Learner's pass, waits a layer", Figure("host", [waits], "waits"), layers, None, 0)


if __name__ == "__main__":
    report(compare())

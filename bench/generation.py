"""Times the reference step's generation in Sluice, `transformers` and llama.cpp."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from peers import llama_peer
from support.measure import Figure, Ratio, ask_peer, report, scratch
from support.workload import REFERENCE, matrix_limit, share_wanted

STEPS = 2  # After one to warm up.


def generating_seconds(trial: Path) -> list[float]:
    """For each step, from the first request's sending until the last answer is back."""
    events = json.loads((trial / "trace.json").read_text())["traceEvents"]
    spans = sorted(
        (event["ts"], event["ts"] + event["dur"])
        for event in events
        if event["name"] == "generating" and "lease" in event.get("args", {})
    )
    count = REFERENCE.groups_per_step
    steps = [spans[first : first + count] for first in range(0, len(spans), count)]
    return [(max(end for _, end in step) - step[0][0]) / 1e6 for step in steps]


def compare() -> Iterator[Ratio]:
    with scratch() as folder:
        REFERENCE.write_model(folder / "model")
        REFERENCE.write_prompts(folder / "prompts.jsonl", STEPS + 1)
        _, dtype = REFERENCE.run_sluice(folder, "traced", "--trace", f"train.steps={STEPS + 1}")
        sluice = Figure("Sluice", generating_seconds(folder / "bench" / "traced")[1:])
        limit = matrix_limit(REFERENCE.forward_flop, dtype)
        yield Ratio(
            "Generation, share of the limit", limit, sluice, share_wanted(dtype, 0.65, 0.25)
        )
        theirs = ask_peer("plain_peer.py", folder / "model", dtype, STEPS + 1)[1:]
        yield Ratio(f"Generation in {dtype}", Figure("transformers", theirs), sluice)
        if shutil.which(llama_peer.PROGRAM) is None:
            print(f"llama.cpp is left out: no {llama_peer.PROGRAM} is on the PATH")
            return
        llama = Figure("llama.cpp", llama_peer.best_seconds(REFERENCE, folder, dtype))
        yield Ratio(f"Generation in {dtype}", llama, sluice)


if __name__ == "__main__":
    report(compare())

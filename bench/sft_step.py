"""Times a step of SFT in Sluice, in TRL and at the matrix limit."""

import json
import random
import string
from collections.abc import Iterator

import yaml

from support.measure import Figure, Ratio, ask_peer, report, scratch
from support.trials import run_trial
from support.workload import SFT, matrix_limit, share_wanted


def compare(steps: int = 3) -> Iterator[Ratio]:
    """Times `steps` steps, after one to warm up."""
    with scratch() as folder:
        SFT.write_model(folder / "model")
        rng = random.Random(0)
        with (folder / "rows.jsonl").open("w") as file:
            for _ in range((steps + 1) * SFT.groups_per_step):
                text = "".join(
                    rng.choices(string.ascii_letters, k=SFT.prompt_tokens + SFT.new_tokens - 1)
                )
                row = {"prompt": text[: SFT.prompt_tokens], "completion": text[SFT.prompt_tokens :]}
                print(json.dumps(row), file=file)
        config = {
            "model": {"path": "model"},
            "task": {"data": "rows.jsonl"},
            "train": {"algorithm": "sft", "epochs": 1, "groups_per_step": SFT.groups_per_step},
            "learner": {"gpus": 0},
        }
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        rows = run_trial(folder / "config.yaml", folder / "bench" / "sft")
        assert all(row["tokens"] == SFT.tokens_per_step for row in rows)
        sluice = Figure("Sluice", [row["step_time"] for row in rows[1:]])
        dtype = SFT.dtype_of(folder, "sft")
        limit = matrix_limit(3 * SFT.forward_flop, dtype)
        yield Ratio(
            "SFT step, share of the limit", limit, sluice, at_least=share_wanted(dtype, 0.75, 0.35)
        )
        trl = ask_peer("trl_sft_peer.py", folder, dtype)
        yield Ratio(f"SFT step in {dtype}", Figure("TRL", trl[1:]), sluice)


if __name__ == "__main__":
    report(compare())

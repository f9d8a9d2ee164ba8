"""With a reward that waits, 8 rollout actors must give 7 times the throughput of one."""

import sys
import tempfile
from pathlib import Path
from statistics import fmean

import yaml

from support.trials import CONFIGS, run_trial

TARGET = 7
GROUPS = 64
WARM_UP = WIND_DOWN = 4  # Steps, some of which find their groups scored already.
REWARD = """import time

def reward(completions, **_):
    time.sleep(0.5)
    return list(range(len(completions)))
"""


def groups_a_second(folder: Path, actors: int, steps: int) -> float:
    config = {
        "model": {"path": str(CONFIGS / "quickstart-model"), "init": "random"},
        "task": {"data": "data.jsonl", "reward": "reward.py:reward", "reward_processes": 4},
        "sampling": {"group_size": 4, "max_new_tokens": 2},
        "train": {
            "steps": WARM_UP + steps + WIND_DOWN,
            "groups_per_step": GROUPS,
            "max_staleness": 1,
        },
        "rollout": {"count": actors},
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    rows = run_trial(folder / "config.yaml", folder / "scaling" / str(actors), quiet=True)
    return GROUPS / fmean(row["step_time"] for row in rows[WARM_UP:-WIND_DOWN])


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "reward.py").write_text(REWARD)
        (folder / "data.jsonl").write_text("".join(f'{{"prompt": "{i}="}}\n' for i in range(100)))
        one, eight = groups_a_second(folder, 1, 2), groups_a_second(folder, 8, 32)
    print(f"1 actor: {one:.1f} groups a second; 8: {eight:.1f}. That is {eight / one:.2f} times")
    sys.exit(eight / one < TARGET)


if __name__ == "__main__":
    main()

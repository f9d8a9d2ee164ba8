"""Kills each actor of the quickstart in turn, and times how long it is until work flows again."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from support.trials import BIN, CONFIGS, start_trial

TARGET_SECONDS = {"rollout-0": 2, "generation-0": 2, "learner-0": 5, "manager": 5}
KILLS = 10

# With one actor of each role and no staleness, only the step in hand can end without the victim.
# So the second step that is trained after a kill shows that its successor has done a batch's work.
SETTINGS = ["train.steps=1000000", "train.max_staleness=0", "checkpoint.every=10"]
STEPS_AFTER = 2


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            sys.exit("the trial is stuck")
        time.sleep(0.005)


class Trial:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def steps_trained(self) -> int:
        """Over all recoveries."""
        log = self.folder / "logs" / "manager.log"
        return log.read_text().count(" is trained\n") if log.exists() else 0

    def train_on(self, steps: int) -> None:
        target = self.steps_trained() + steps
        wait_until(lambda: self.steps_trained() >= target)

    def seconds_after_killing(self, name: str) -> float:
        self.train_on(30)  # Past the step that the last kill went back from: no back-off is due.
        status = json.loads(
            subprocess.check_output([BIN / "sluice", "status", self.folder, "--json"])
        )
        pid = next(actor["pid"] for actor in status["actors"] if actor["name"] == name)
        start = time.perf_counter()
        os.kill(pid, signal.SIGKILL)
        self.train_on(STEPS_AFTER)
        return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as runs:
        folder = Path(runs, "quickstart", "t")
        trial, config = Trial(folder), CONFIGS / "quickstart.yaml"
        with start_trial(config, folder, *SETTINGS, stdout=subprocess.DEVNULL) as launcher:
            try:
                times = {
                    name: [trial.seconds_after_killing(name) for _ in range(KILLS)]
                    for name in TARGET_SECONDS
                }
            finally:
                launcher.terminate()
    for name, seconds in times.items():
        print(
            f"{name:14}median {median(seconds):.2f} s, longest {max(seconds):.2f} s; "
            f"the target is {TARGET_SECONDS[name]} s"
        )
    sys.exit(any(max(times[name]) > target for name, target in TARGET_SECONDS.items()))


if __name__ == "__main__":
    main()

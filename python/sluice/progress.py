"""Shows a trial's progress as a bar, with the launcher's other lines above it."""

import re
from typing import Any

STEP_LINE = re.compile(r"step \d+/\d+  ")  # The bar takes the place of these lines.
LONG_WAIT_SECONDS = 10


class Progress:
    def __init__(self, name: str, *, is_shown: bool) -> None:
        from tqdm import tqdm  # The `sluice` command imports this package, and must start quickly.

        self.bar = tqdm(
            desc=name, unit="step", disable=not is_shown, dynamic_ncols=True, miniters=0
        )
        self.is_shown = is_shown
        self.has_begun = False

    def show_lines(self, lines: list[str]) -> None:
        for line in lines if self.is_shown else []:
            if not STEP_LINE.match(line):
                self.bar.write(line, file=self.bar.fp)

    def show_status(self, status: dict[str, Any]) -> None:
        if not self.has_begun:  # The steps before a resume must not count towards the rate.
            self.bar.initial = self.bar.n = self.bar.last_print_n = status["version"]
            self.has_begun = True
        keys = ["loss", "reward", "eval_loss", "eval_reward"]
        words = [f"{key} {status[key]:.3f}" for key in keys if status[key] is not None]
        if status["waiting_for"] and (not words or status["waiting_seconds"] > LONG_WAIT_SECONDS):
            words.append(f"waiting for {status['waiting_for']}")
        self.bar.total = status["steps"]
        self.bar.set_postfix_str(", ".join(words), refresh=False)
        self.bar.update(status["version"] - self.bar.n)

    def close(self) -> None:
        self.bar.close()

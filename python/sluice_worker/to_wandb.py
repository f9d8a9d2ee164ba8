"""Sends a trial's curves to Weights & Biases.

Any byte on standard input says that the trial's files have changed, "!" that the trial has failed,
and the input's end that it is over. Lines on standard output are for the console.
"""

import json
import os
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from sluice_scorer.guard import private_pipes

from .signals import leave_signals_to_the_launcher

FILES = {"train": "metrics.jsonl", "eval": "eval.jsonl"}


class Cursor:
    """Tracks how much of a file has been sent."""

    def __init__(self, path: Path, end: int = 0, last_line: str = "") -> None:
        self.path, self.end, self.last_line = path, end, last_line.encode()

    def read_from(self, start: int, count: int = -1) -> bytes:
        if not self.path.exists():
            return b""
        with self.path.open("rb") as file:
            file.seek(start)
            return file.read(count)

    def is_intact(self) -> bool:
        """Returns false if a return to a checkpoint has cut off a row that was already sent."""
        size = len(self.last_line)
        return self.read_from(self.end - size, size) == self.last_line

    def new_rows(self) -> Iterator[dict[str, Any]]:
        text = self.read_from(self.end - len(self.last_line))
        if not text.startswith(self.last_line):
            return  # The file has just been cut, and a notice of that change follows.
        for line in text[len(self.last_line) :].split(b"\n")[:-1]:
            self.end, self.last_line = self.end + len(line) + 1, line + b"\n"
            yield json.loads(line)


class Uploader:
    """Mirrors a trial's metrics to a W&B run.

    W&B cannot take steps back, so if the trial returns to a checkpoint and loses steps, a new run
    gets the history that survived.
    """

    def __init__(self, trial: Path, project: str, console: BinaryIO) -> None:
        import wandb
        import yaml

        self.wandb, self.trial, self.console = wandb, trial, console
        self.entity, _, self.project = project.rpartition("/")
        self.config = yaml.safe_load((trial / "config.yaml").read_bytes())
        self.run: Any = None
        # The bookmark holds the W&B run's id and how much of each file has been sent, so that a
        # resumed trial continues that run. Only a run that was closed cleanly has a bookmark.
        self.bookmark = trial / "wandb" / "bookmark.json"
        saved = json.loads(self.bookmark.read_text()) if self.bookmark.exists() else {}
        self.bookmark.unlink(missing_ok=True)
        self.resume_from(
            saved if saved.get("of") == [self.project, self.entity, str(trial)] else {}
        )

    def resume_from(self, saved: dict[str, Any]) -> None:
        self.run_id = saved.get("id")
        self.cursors = {
            series: Cursor(self.trial / file, *saved.get(series, []))
            for series, file in FILES.items()
        }

    def catch_up(self) -> None:
        if not all(cursor.is_intact() for cursor in self.cursors.values()):
            if self.run:
                self.run.tags += ("superseded",)
                self.run.finish()
            self.run = None
            self.resume_from({})
        self.run = self.run or self.start()
        for series, cursor in self.cursors.items():
            for row in cursor.new_rows():
                step = row.pop("step")
                values = {f"{series}/{k}": value for k, value in row.items() if value is not None}
                self.run.log({"step": step, **values})

    def start(self) -> Any:
        run = self.wandb.init(
            entity=self.entity or None,
            project=self.project,
            group=self.trial.parent.name,
            name=self.trial.name,
            id=self.run_id or os.urandom(6).hex(),
            resume="allow" if self.run_id else None,
            dir=self.trial,
            config=self.config,
            allow_val_change=True,
            settings=self.wandb.Settings(console="off", save_code=False),
        )
        run.define_metric("*", step_metric="step")
        say(self.console, f"The W&B run is {run.url or Path(run.dir).parent}")
        return run

    def finish(self, *, failed: bool) -> None:
        if not self.run:
            return
        self.catch_up()
        saved = {"id": self.run.id, "of": [self.project, self.entity, str(self.trial)]}
        self.run.finish(exit_code=int(failed))
        for series, cursor in self.cursors.items():
            saved[series] = [cursor.end, cursor.last_line.decode()]
        partial = self.bookmark.with_suffix(".partial")
        partial.write_text(json.dumps(saved))
        partial.rename(self.bookmark)


def say(console: BinaryIO, text: str) -> None:
    console.write(f"{text}\n".encode(errors="replace"))
    console.flush()


def main(trial: str, project: str) -> None:
    leave_signals_to_the_launcher()
    notices, console = private_pipes()
    try:
        uploader, failed = Uploader(Path(trial), project, console), False
        while latest := os.read(notices.fileno(), 1 << 20):
            failed = latest.endswith(b"!")
            uploader.catch_up()
        uploader.finish(failed=failed)
    except Exception as error:
        traceback.print_exc()
        remedy = f". Install wandb for {sys.executable}" if isinstance(error, ImportError) else ""
        say(console, f"{' '.join(str(error).split()).rstrip('.'):.300}{remedy}")
        sys.exit(1)

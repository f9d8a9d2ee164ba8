"""A trial, as its folder and the `sluice` command show it."""

import contextlib
import json
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from .command import output_of
from .errors import InputError, TrialError
from .given import GivenFiles
from .launcher import Launcher
from .progress import Progress
from .settings import Config, Reward, overrides_of

REFRESH_SECONDS = 0.5

Row = dict[str, Any]


class Trial:
    """One training run, whether it is running or not, and whoever started it."""

    def __init__(self, name: str | os.PathLike[str]) -> None:
        """Opens an existing trial by its "EXPERIMENT/TRIAL" or its folder."""
        self.folder = Path(json.loads(output_of("status", "--json", "--", name))["folder"])
        self._launch: tuple[Launcher, GivenFiles] | None = None

    @classmethod
    def _at(cls, folder: Path) -> Self:
        """Returns a trial that may not exist yet."""
        trial = cls.__new__(cls)
        trial.folder, trial._launch = folder, None
        return trial

    def __repr__(self) -> str:
        return f"sluice.Trial({self.name!r})"

    def __fspath__(self) -> str:
        """A trial stands for its folder, as when it is the model that another starts from."""
        return str(self.folder)

    @property
    def name(self) -> str:
        return f"{self.folder.parent.name}/{self.folder.name}"

    @property
    def model_path(self) -> Path:
        """The folder of the model from when the trial last ended, for `from_pretrained`."""
        if not (path := self.folder / "model").is_dir():
            raise TrialError(
                f"{self.name} has no model yet. It writes one when it finishes or stops"
            )
        return path

    def status(self) -> Row:
        """Returns what `sluice status --json` prints, which includes any "diagnoses"."""
        try:
            return dict(json.loads(output_of("status", "--json", self.folder)))
        except InputError:
            self._check_launch()  # A launch that was refused leaves no trial.
            raise

    def metrics(self) -> list[Row]:
        """Returns a dict for each step so far."""
        return self._rows("metrics.jsonl")

    def evaluations(self) -> list[Row]:
        """Returns a dict for each evaluation on the held-out data."""
        return self._rows("eval.jsonl")

    def samples(self, step: int | None = None, *, held_out: bool = False) -> list[Row]:
        """Returns the stored completions of a step or of its evaluation, by default the last."""
        flags = [f"--step={'last' if step is None else step}", *(["--eval"] if held_out else [])]
        return list(json.loads(output_of("samples", "--json", *flags, self.folder)))

    def report(self, path: str | os.PathLike[str] = "report.html") -> Path:
        """Writes the HTML report, and returns its path."""
        output_of("report", self.folder, "-o", page := Path(path).absolute())
        return page

    def wait(self, *, progress: bool = True) -> Self:
        """Returns once the trial has finished or was stopped, and raises if it has failed.

        Ctrl-C ends only the waiting.
        """
        with contextlib.closing(Progress(self.name, is_shown=progress)) as shown:
            self._follow(shown)
        self._check_end()
        return self

    def stop(self) -> Self:
        """Has the trial save a checkpoint and its model, and returns once it has ended."""
        output_of("stop", self.folder)
        if self._launch:
            self._launch[0].process.wait()
        return self

    def resume(
        self,
        config: Config | None = None,
        *,
        reward: Reward | None = None,
        step: int | None = None,
        wait: bool = True,
        progress: bool = True,
    ) -> Self:
        """Goes on from the last checkpoint, or from that of `step`, with any changed settings.

        With `wait`, it blocks as `sluice.train` does, and otherwise returns as `sluice.start` does.
        """
        if not isinstance(config, Mapping | None):
            raise InputError("resume takes a dict. With a file, call sluice.train with resume=True")
        with GivenFiles(self.folder) as given:
            overrides = overrides_of(config or {}, given, reward=reward)
        flags = [] if step is None else [f"--step={step}"]
        arguments = ["resume", *flags, "--", str(self.folder), *overrides]
        return self._run(
            Launcher(arguments, outlives_us=not wait), given, wait=wait, progress=progress
        )

    def _run(self, launcher: Launcher, given: GivenFiles, *, wait: bool, progress: bool) -> Self:
        earlier, self._launch = self._launch, (launcher, given)
        try:
            launcher.wait_for_lock(self.folder)
            self._check_launch()
        except InputError:
            self._launch = earlier  # The refusal may be because that one is still running.
            raise
        except KeyboardInterrupt:
            launcher.interrupt()
            raise
        if not wait:
            return self
        with contextlib.closing(Progress(self.name, is_shown=progress)) as shown:
            try:
                self._follow(shown)
            except KeyboardInterrupt:
                self._save_and_stop(launcher, shown)
                given.remove()
                has_begun = (self.folder / "config.yaml").exists()
                advice = f"{self!r}.resume() goes on" if has_begun else "training had not begun"
                raise KeyboardInterrupt(advice) from None
        self._check_end()
        return self

    def _save_and_stop(self, launcher: Launcher, shown: Progress) -> None:
        """Each further Ctrl-C is passed on too, which ends the trial without its checkpoint."""
        while not launcher.has_ended():
            with contextlib.suppress(KeyboardInterrupt):
                launcher.interrupt()
                self._follow(shown)
        self._launch = None

    def _follow(self, shown: Progress) -> None:
        launcher = self._launch[0] if self._launch else None
        while True:
            has_ended = launcher.has_ended() if launcher else None
            shown.show_lines(launcher.new_lines() if launcher else [])
            try:
                status = json.loads(output_of("status", "--json", self.folder))
                shown.show_status(status)
            except InputError:
                if not launcher:
                    raise
            if has_ended if launcher else status["state"] != "running":
                return
            launcher.has_ended(REFRESH_SECONDS) if launcher else time.sleep(REFRESH_SECONDS)

    def _check_launch(self) -> None:
        """Raises the error of a launch that has ended. That error is raised only once."""
        if self._launch and self._launch[0].has_ended():
            (launcher, given), self._launch = self._launch, None
            try:
                launcher.check()
            except InputError:
                given.remove()
                raise

    def _check_end(self) -> None:
        self._check_launch()
        if (status := self.status())["state"] == "failed":
            raise TrialError(f"the trial failed: {status['cause']}")

    def _rows(self, file: str) -> list[Row]:
        """The last line is left out while it is only partly written."""
        path = self.folder / file
        return list(map(json.loads, path.read_bytes().split(b"\n")[:-1])) if path.exists() else []

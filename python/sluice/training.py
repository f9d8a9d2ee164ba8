"""Starts a new trial."""

import os
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .errors import InputError
from .given import GivenFiles
from .launcher import Launcher
from .settings import Config, Data, FilePath, Reward, overrides_of
from .trial import Trial

NAME = re.compile(r"(?P<experiment>\w[^/]*)(?:/(?P<trial>\w[^/]*))?")


def train(
    name: str,
    *,
    model: FilePath | None = None,
    data: Data | None = None,
    eval_data: Data | None = None,
    reward: Reward | None = None,
    config: Config | FilePath | None = None,
    resume: bool = False,
    progress: bool = True,
) -> Trial:
    """Trains a new trial to its end, with a progress bar. Ctrl-C saves it and stops it.

    Args:
        name: "EXPERIMENT/TRIAL", or only "EXPERIMENT" for a trial that is named by the time.
        model: A model's hub id or folder, or a Trial.
        data: A `datasets.Dataset`, a DataFrame, a list of dicts, a path or a hub id.
        eval_data: The held-out rows, in any of those forms.
        reward: A function, a name such as "final_number", a dict such as
            `{"function": short, "weight": 0.1}`, or a list of these.
        config: Settings such as `{"train.steps": 30}`, or a config file's path. The arguments
            above replace its values. A setting that names a function or data may hold the object.
        resume: If the trial exists, go on with it instead of raising an error.
        progress: Whether to show the bar and the launcher's messages.

    Raises:
        InputError: A setting, the data or a function was refused.
        TrialError: The trial failed, or a signal stopped it.
    """
    parts = {"model": model, "data": data, "eval_data": eval_data, "reward": reward}
    return launch(name, config, parts, resume=resume, wait=True, progress=progress)


def start(
    name: str,
    *,
    model: FilePath | None = None,
    data: Data | None = None,
    eval_data: Data | None = None,
    reward: Reward | None = None,
    config: Config | FilePath | None = None,
    resume: bool = False,
) -> Trial:
    """Starts a trial as `train` does, and returns at once. The trial outlives this process.

    A bad setting raises here. Bad data or a bad reward is found later, and raises in `Trial.wait`.
    """
    parts = {"model": model, "data": data, "eval_data": eval_data, "reward": reward}
    return launch(name, config, parts, resume=resume, wait=False, progress=False)


def launch(
    name: str,
    config: Config | FilePath | None,
    parts: dict[str, Any],
    *,
    resume: bool,
    wait: bool,
    progress: bool,
) -> Trial:
    if (
        not (names := NAME.fullmatch(name))
        or (resume and not names["trial"])
        or "null" in names.groups()
    ):
        raise InputError(f"expected a trial's name, such as 'demo/first', not {name!r}")
    experiment, trial = names["experiment"], names["trial"] or time.strftime("%Y%m%d-%H%M%S")
    folder = Path(os.environ.get("SLUICE_RUNS") or "runs", experiment, trial).absolute()
    if not resume and (folder / "config.yaml").exists():
        raise InputError(
            f"the trial {folder} exists. Go on with it by resume=True, or give a new name"
        )
    if config is None or isinstance(config, Mapping):
        file, settings = "/dev/stdin", {"task.import_folder": Path.cwd(), **(config or {})}
    else:
        file, settings = os.fspath(config), {}
    with GivenFiles(folder) as given:
        overrides = overrides_of(settings, given, **parts)
    flags = ["--resume"] if resume else []
    words = ["run", *flags, "--", file, *overrides, f"experiment={experiment}", f"trial={trial}"]
    launcher = Launcher(words, outlives_us=not wait)
    return Trial._at(folder)._run(launcher, given, wait=wait, progress=progress)

"""Trains models with Sluice from a script or a notebook. docs/python.md is the guide.

This package runs the `sluice` command and reads a trial's files, so every trial that it starts is
an ordinary one.
"""

from .errors import InputError, SluiceError, TrialError
from .training import start, train
from .trial import Trial

__all__ = ["InputError", "SluiceError", "Trial", "TrialError", "start", "train"]

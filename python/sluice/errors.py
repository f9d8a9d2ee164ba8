"""The exceptions that stand for the `sluice` command's exit statuses."""

import re

BAD_INPUT_STATUS = 2
# These are the command's words for where a setting of a dict came from.
PLACE = re.compile(r"^(/dev/stdin|override '.*?'): ", re.MULTILINE)


class SluiceError(Exception):
    """The base of Sluice's exceptions. The message is the one that the command prints."""


class InputError(SluiceError, ValueError):
    """A setting, a name, the data or a function was refused. No trial was created or changed."""


class TrialError(SluiceError):
    """The trial failed, or a signal stopped it. `Trial.resume` goes on from its checkpoint."""


def error_for(status: int, output: str) -> SluiceError:
    _, marked, message = f"\n{output}".rpartition("\nsluice: ")
    if not marked and status < 0:
        message = f"the launcher was ended by signal {-status}"
    kind = InputError if status == BAD_INPUT_STATUS else TrialError
    return kind(PLACE.sub("", message).strip())

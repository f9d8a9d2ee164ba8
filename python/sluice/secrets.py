"""Keeps the secrets of the environment out of a trial's files."""

import os
import re

from .errors import InputError

SECRET_NAME = re.compile(r"(^|_)(\w*KEY|TOKEN|SECRET|PASSWORD|PASSWD|AUTHORIZATION)($|_)")
SHORTEST_SECRET = 12  # A shorter value may well be a common word, as in KEY=answer.


def refuse_secrets(holder: str, content: bytes) -> None:
    for variable, value in os.environ.items():
        is_secret = SECRET_NAME.search(variable) and len(value) >= SHORTEST_SECRET
        if is_secret and os.fsencode(value) in content and not os.path.exists(value):
            raise InputError(
                f"{holder} holds the value of ${variable}, which would be stored with the trial."
                f" Read os.environ[{variable!r}] inside the function instead"
            )

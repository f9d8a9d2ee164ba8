"""The errors that the worker reports to a user."""


class UserError(Exception):
    """A user's mistake. The text names the file, the key and the remedy."""


def brief(error: BaseException) -> str:
    """Summarizes a library's error, without the pages of advice that some libraries add."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"

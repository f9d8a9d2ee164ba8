"""Writes the lines of the worker's log."""

import sys
import time


def log(level: str, text: str) -> None:
    """Logs in the actors' format, in which a parent process looks for the last critical line."""
    print(f"{time.strftime('%Y-%m-%d %T')} [{level}] {text}", file=sys.stderr, flush=True)

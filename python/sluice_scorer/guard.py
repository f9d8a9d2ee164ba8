"""Keeps a user's code from outliving its process, and from using Sluice's pipes."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Callable

PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36


def private_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Takes over standard input and output, and returns them.

    From now on, prints go to the log and there is no input. A child that is forked later has
    neither pipe.
    """
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr

    def cut_off() -> None:
        with open(os.devnull, "r+b") as nothing:
            for pipe in pipes:
                os.dup2(nothing.fileno(), pipe.fileno(), inheritable=False)

    os.register_at_fork(after_in_child=cut_off)
    return pipes


@contextlib.contextmanager
def users_code() -> Iterator[None]:
    """Wraps a user's code, so that a child that it forks exits on leaving the block."""
    parent, status = os.getpid(), 0
    try:
        yield
    except BaseException as error:
        if os.getpid() == parent:
            raise
        if isinstance(error, SystemExit) and isinstance(error.code or 0, int):
            status = int(error.code or 0)
        else:
            traceback.print_exc()
            status = 1
    if os.getpid() != parent:
        sys.stderr.flush()
        os._exit(status)


def continue_under_guard(report: Callable[[int], None] = lambda _: None) -> None:
    """Forks, and returns in the child.

    The parent adopts the child's orphans. Once the child ends, or the parent gets SIGTERM or loses
    its own parent, it kills them all and exits with the child's status. If the child ended by
    itself, `report` first gets that status.
    """
    awaited = {signal.SIGTERM, signal.SIGCHLD}
    signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    prctl = ctypes.CDLL(None).prctl
    prctl(PR_SET_CHILD_SUBREAPER, 1)
    prctl(PR_SET_PDEATHSIG, signal.SIGTERM)
    child = os.fork()
    if child == 0:
        prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, awaited)
        return

    status = None
    while status is None and signal.sigwait(awaited) == signal.SIGCHLD:
        status = reap(child)
    while orphans := children():
        for pid in orphans:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
    if status is not None:
        with contextlib.suppress(OSError):
            report(status)
    os._exit(status or 0)


def reap(child: int) -> int | None:
    """Reaps ended children. If `child` has ended, returns its status as a shell would."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == 0:
            return None
        if pid == child:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code


def children() -> list[int]:
    try:  # Usually there is none, and the search takes long on a busy host.
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return []
    found = []
    for entry in Path("/proc").iterdir():
        with contextlib.suppress(ValueError, ChildProcessError):  # Only a child can be waited for.
            os.waitid(os.P_PID, int(entry.name), os.WEXITED | os.WNOHANG | os.WNOWAIT)
            found.append(int(entry.name))
    return found

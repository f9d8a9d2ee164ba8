"""Signal handling for the launcher's Python helper processes."""

import signal


def leave_signals_to_the_launcher() -> None:
    """Ignores the signals that Slurm and systemd send to every process of a job.

    The empty handlers, unlike SIG_IGN, are not inherited by the programs that children run.
    """
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP):
        signal.signal(number, lambda *_: None)

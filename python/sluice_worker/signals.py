import signal


def leave_signals_to_the_launcher() -> None:
    """Slurm and systemd signal every process of a job. Children do not inherit this."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP):
        signal.signal(number, lambda *_: None)

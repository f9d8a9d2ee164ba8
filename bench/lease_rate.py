"""Counts the leases that the real manager serves, beside a Ray actor's calls."""

import json
import subprocess
from collections.abc import Iterator

from support.measure import Figure, Ratio, peer_command, report, scratch
from support.trials import BIN, CONFIGS

IN_FLIGHT = 256
SECONDS = 6  # The first warms up.
# Ray listens on every address, and is fastest without a key.
IN_ITS_OWN_NETWORK = ["unshare", "--net", "--map-root-user", "sh", "-c"]
IN_ITS_OWN_NETWORK += ['ip link set lo up && RAY_AUTH_MODE=disabled exec "$@"', "sh"]


def compare() -> Iterator[Ratio]:
    settings = ["train.steps=1000000", "train.max_staleness=4"]
    settings += [
        f"{key}={IN_FLIGHT}" for key in ("train.groups_per_step", "rollout.max_concurrent")
    ]
    with scratch() as folder:
        config = CONFIGS / "quickstart.yaml"
        command = [BIN / "lease-client", folder, config, SECONDS, *settings]
        ours = [float(rate) for rate in subprocess.check_output(list(map(str, command))).split()]
    peer = IN_ITS_OWN_NETWORK + peer_command("ray_peer.py", IN_FLIGHT, SECONDS)
    theirs = json.loads(subprocess.check_output(peer).splitlines()[-1])
    yield Ratio(
        f"Leases, {IN_FLIGHT} in flight",
        Figure("Sluice", ours[1:], "a second"),
        Figure("Ray", theirs[1:], "a second"),
        at_least=20,
    )


if __name__ == "__main__":
    report(compare())

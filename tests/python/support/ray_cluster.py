"""A real Ray cluster of two nodes, on a network of its own."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from network import Daemons

PORT = 6379
NODE_OPTIONS = ["--num-cpus=4", f"--memory={256 << 30}", f"--object-store-memory={80 << 20}"]
HEAD_OPTIONS = ["--head", f"--port={PORT}", "--include-dashboard=false", "--disable-usage-stats"]
SETTINGS = {
    "RAY_enable_worker_prestart": "0",  # Each idle worker costs a second of CPU.
    "RAY_prestart_worker_first_driver": "0",
    "RAY_memory_monitor_refresh_ms": "0",  # It would kill for what other tests use.
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "1000",
    "RAY_health_check_timeout_ms": "3000",
    "RAY_health_check_failure_threshold": "3",
}
OBSERVER = """
import json, os, sys
replies = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
import ray
ray.init(address=os.environ["RAY_ADDRESS"], log_to_driver=False)
for _ in sys.stdin:
    print(json.dumps(ray.available_resources()), file=replies, flush=True)
"""


class RayCluster(Daemons):
    """Each node has 4 CPUs and 256 GiB. The second has learner_pool=4 and `gpus` pretended GPUs."""

    def __init__(self, folder, gpus=0):
        super().__init__(folder, 2)
        self.gpus = gpus
        self.hosts = self.network.hosts
        self.address = self.hosts[0].address
        self.prefix = self.hosts[0].prefix()

    def available(self):
        """What nothing holds, by name. Ray reports it a moment late, so wait for a value."""
        print(file=self.observer.stdin, flush=True)
        line = self.observer.stdout.readline()
        assert line, self.output("observer")
        free = json.loads(line)
        return {name: free.get(name, 0) for name in ("CPU", "GPU", "memory", "learner_pool")}

    def start(self):
        # Not in `folder`: the paths of Ray's sockets would be too long.
        self.scratch = Path(self.stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        self.environment = {
            "RAY_ADDRESS": f"{self.address}:{PORT}",
            "RAY_AUTH_MODE": "disabled",
            "RAY_TMPDIR": str(self.scratch),
            "RAY_USAGE_STATS_ENABLED": "0",
        }
        self.folder.mkdir(parents=True, exist_ok=True)
        # Without this file in its home, the head asks cloud metadata services where it runs, even
        # with usage stats off.
        (self.scratch / "ray_bootstrap_config.yaml").write_text("{}\n")
        head, second = self.hosts
        self.start_node(head, (), *HEAD_OPTIONS, "--num-gpus=0")
        self.wait_until(lambda: "Ray runtime started" in self.output(head.name))
        joining = [f"--address={self.address}:{PORT}", '--resources={"learner_pool": 4}']
        hide = [self.scratch / "ray"]  # Or a driver may pick the wrong node.
        self.start_node(second, hide, *joining, f"--num-gpus={self.gpus}")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.observer = self.spawn("observer", self.prefix, "-c", OBSERVER, **pipes)
        self.idle = {"CPU": 8, "GPU": self.gpus, "memory": 512 << 30, "learner_pool": 4}
        self.wait_until(lambda: self.available() == self.idle)

    def start_node(self, host, hide, *options):
        command = ["-m", "ray.scripts.scripts", "start", "--block", *NODE_OPTIONS, *options]
        self.spawn(host.name, host.prefix(hide), *command, f"--node-ip-address={host.address}")

    def spawn(self, name, prefix, *arguments, **options):
        theirs = ("RAY_", "CUDA_VISIBLE_DEVICES")
        variables = {k: v for k, v in os.environ.items() if not k.startswith(theirs)}
        variables |= SETTINGS | self.environment
        variables["HOME"] = variables["TMPDIR"] = str(self.scratch)
        command = [*prefix, sys.executable, "-u", *arguments]
        with (self.folder / f"{name}.out").open("w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            daemon = subprocess.Popen(command, cwd=self.scratch, env=variables, **streams | options)
        self.daemons[name] = self.stack.enter_context(daemon)
        self.stack.callback(daemon.kill)
        return daemon

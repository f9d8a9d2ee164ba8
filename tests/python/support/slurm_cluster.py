"""A real Slurm of two nodes, all on one host of a network of its own."""

import os
import subprocess

from network import Daemons, output_of

NODES = ["node0", "node1"]
CONFIG = """\
ClusterName=test
SlurmctldHost={host.name}({host.address})
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/%n
SlurmdLogFile={folder}/%n.log
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=100
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0,bf_interval=1
ReturnToService=2
GresTypes=learner_pool
NodeName=DEFAULT CPUs=4 RealMemory=262144
NodeName=node0 NodeHostname={host.name} NodeAddr={host.address} Port=6820
NodeName=node1 NodeHostname={host.name} NodeAddr={host.address} Port=6821 Gres=learner_pool:4
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
"""
GRES = "NodeName=node1 Name=learner_pool Count=4 Flags=CountOnly\n"
# No cgroup is used, but slurmd insists on a plugin, and this one asks nothing of the machine.
CGROUP = "CgroupPlugin=cgroup/v1\n"


class SlurmCluster(Daemons):
    """Each node has 4 CPUs and 256 GiB, and node1 has learner_pool:4. Logs go to `folder`."""

    def __init__(self, folder):
        super().__init__(folder, 1)
        self.host = self.network.hosts[0]
        self.prefix = self.host.prefix()
        self.environment = {"SLURM_CONF": str(self.folder / "slurm.conf")}

    def run(self, *command, **options):
        """Returns the output. `options` go to subprocess.run: `input` for a script, say."""
        return output_of(*self.prefix, *command, **{"env": self.variables()} | options)

    def variables(self):
        # The tests may themselves be a job of another Slurm.
        theirs = ("SLURM", "SBATCH_", "SCANCEL_", "SINFO_", "SQUEUE_")
        return {k: v for k, v in os.environ.items() if not k.startswith(theirs)} | self.environment

    def start(self):
        folder = self.folder
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "slurm.conf").write_text(CONFIG.format(host=self.host, folder=folder))
        (folder / "gres.conf").write_text(GRES)
        (folder / "cgroup.conf").write_text(CGROUP)
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        socket = folder / "munge.socket"
        # Without --force it wants a folder that everyone can enter.
        self.spawn("munged", "munged", "--foreground", "--force", f"--socket={socket}", *files)
        self.wait_until(socket.exists)
        self.spawn("slurmctld", "slurmctld", "-D")
        for node in NODES:
            (folder / node).mkdir()
            self.spawn(node, "slurmd", "-D", "-N", node)
        self.wait_until(lambda: self.run("sinfo", "-h", "-N", "-o%T").split() == ["idle", "idle"])

    def spawn(self, name, *command):
        with (self.folder / f"{name}.out").open("w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            daemon = subprocess.Popen([*self.prefix, *command], env=self.variables(), **streams)
        self.daemons[name] = daemon
        self.stack.callback(daemon.wait)
        self.stack.callback(daemon.kill)

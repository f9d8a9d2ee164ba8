"""Hosts in network namespaces, joined by a bridge, with no way out. It takes root."""

import contextlib
import itertools
import os
import shlex
import subprocess
import sys
import uuid
from pathlib import Path

import psutil

from harness import DEADLINE, wait_until

SERIALS = itertools.count()
BRIDGE = "bridge0"
SEND_FRAME = f"""
import socket, sys
with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as raw:
    raw.sendto(b"\\xff" * 6 + bytes(6) + b"\\x88\\xb5" + sys.argv[1].encode(), ("{BRIDGE}", 0))
"""


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE, **options)
    assert done.returncode == 0, f"{shlex.join(map(str, command))}: {done.stdout}{done.stderr}"
    return done.stdout


class Namespace:
    def __init__(self, name):
        self.name = name
        self.prefix = ["ip", "netns", "exec", name]

    def __enter__(self):
        output_of("ip", "netns", "add", self.name)
        return self

    def __exit__(self, *_):
        self.kill_all()
        output_of("ip", "netns", "delete", self.name)

    def ip(self, *lines):
        output_of("ip", "-netns", self.name, "-batch", "-", input="\n".join(lines) + "\n")

    def processes(self):
        found = []
        for pid in output_of("ip", "netns", "pids", self.name).split():
            with contextlib.suppress(psutil.NoSuchProcess):
                found.append(psutil.Process(int(pid)))
        return found

    def kill_all(self):
        def none_was_left():
            processes = self.processes()
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            return not processes

        wait_until(none_was_left)


class Host:
    def __init__(self, index, namespace, hub):
        self.name = f"host{index}"  # No resolver knows it.
        self.address = f"10.77.0.{index + 1}"
        self.interface = "eth0"
        self.mac = f"02:77:00:00:00:{index + 1:02x}"
        self.namespace = namespace
        self.hub = hub
        self.port = f"port{index}"
        self.interface_count = 0

    def prefix(self, hide=()):
        """Runs what follows it on this host, under the same pid, with `hide` as empty folders."""
        steps = [f"hostname {self.name}"]
        steps += [f"mount -t tmpfs none {shlex.quote(os.path.abspath(path))}" for path in hide]
        if hide:  # The working folder would be a way in.
            steps.append('{ cd "$PWD" 2>/dev/null || cd /; }')
        script = " && ".join([*steps, 'exec "$@"'])
        return [*self.namespace.prefix, "unshare", "--uts", "--mount", "sh", "-c", script, "sh"]

    def processes(self):
        return self.namespace.processes()

    def kill_all(self):
        self.namespace.kill_all()

    def cut(self):
        """Packets vanish in both directions, and no sender is told."""
        self.hub.ip(f"link set {self.port} nomaster")

    def heal(self):
        self.hub.ip(f"link set {self.port} master {BRIDGE}")

    def throttle(self, bits_per_second):
        """Limits the traffic towards this host. None lifts the limit."""
        shape = ["pfifo", "limit", "1000"]
        if bits_per_second is not None:
            rate = int(bits_per_second)
            burst = max(rate // 8 // 100, 4096)  # 10 ms' worth, and room for a packet.
            shape = ["tbf", "rate", f"{rate}bit", "burst", str(burst), "latency", "200ms"]
        output_of(*self.hub.prefix, "tc", "qdisc", "replace", "dev", self.port, "root", *shape)

    def add_interface(self, address):
        """One that leads nowhere, so give it a /24 of its own. Returns its name."""
        name, port = f"eth{self.interface_count}", f"{self.port}x{self.interface_count}"
        self.plug(name, port, address)
        return name

    def plug(self, name, port, address):
        self.interface_count += 1
        peer = f"peer name {name} address {self.mac} netns {self.namespace.name}"
        self.hub.ip(f"link add {port} type veth {peer}", *bring_up(port))
        self.namespace.ip(f"address add {address}/24 dev {name}", *bring_up(name))
        wait_until(
            lambda: "state UP" in output_of("ip", "-netns", self.namespace.name, "link", "ls", name)
        )

    def join(self, hosts):
        self.plug(self.interface, self.port, self.address)
        self.heal()
        # Unanswered ARP would give a cut away, as "no route to host".
        neighbours = [
            f"neighbour add {host.address} lladdr {host.mac} dev {self.interface} nud permanent"
            for host in hosts
            if host is not self
        ]
        self.namespace.ip("link set lo up", *neighbours)


def bring_up(interface):
    """Without an IPv6 address, and so without its chatter."""
    return f"link set {interface} addrgenmode none", f"link set {interface} up"


class Network:
    """On leaving it, every process on its hosts is killed."""

    def __init__(self, count):
        name = f"sluice-{os.getpid()}-{next(SERIALS)}"
        self.hub = Namespace(f"{name}-hub")
        self.hosts = [Host(i, Namespace(f"{name}-host{i}"), self.hub) for i in range(count)]

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.hub)
            self.hub.ip(f"link add {BRIDGE} type bridge mcast_snooping 0", *bring_up(BRIDGE))
            for host in self.hosts:
                stack.enter_context(host.namespace)
                host.join(self.hosts)
            self.stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self.stack.close()

    @contextlib.contextmanager
    def capture(self, path):
        """Writes what passes between hosts as pcap. Fails if it missed a packet."""
        command = [*self.hub.prefix, "tcpdump", "-n", "-i", BRIDGE, "-B", "262144", "-U", "-w", "-"]
        with Path(path).open("wb") as file:
            tcpdump = subprocess.Popen(command, stdout=file, stderr=subprocess.PIPE, text=True)
        try:
            greeting = tcpdump.stderr.readline()
            assert "listening on" in greeting, greeting
            yield
            self.flush(path)
        finally:
            tcpdump.terminate()
            _, summary = tcpdump.communicate(timeout=DEADLINE)
        assert "\n0 packets dropped by kernel" in summary, summary

    def flush(self, path):
        """tcpdump discards what it has yet to read, so wait until it has written one more frame."""
        marker = uuid.uuid4().hex
        with Path(path).open("rb") as file:
            start = file.seek(0, os.SEEK_END)
            output_of(*self.hub.prefix, sys.executable, "-c", SEND_FRAME, marker)

            def is_written():
                file.seek(start)
                return marker.encode() in file.read()

            wait_until(is_written)


class Daemons:
    """Servers on hosts of a network. `start` starts them, and each logs to NAME.out in `folder`."""

    def __init__(self, folder, hosts):
        self.folder = folder.resolve()
        self.network = Network(hosts)
        self.daemons = {}

    def __enter__(self):
        with contextlib.ExitStack() as self.stack:
            self.stack.enter_context(self.network)
            self.start()
            self.stack = self.stack.pop_all()
        return self

    def __exit__(self, *_):
        self.stack.close()

    def output(self, name):
        return (self.folder / f"{name}.out").read_text()

    def wait_until(self, condition):
        def holds():
            for name, daemon in self.daemons.items():
                assert daemon.poll() is None, self.output(name)
            return condition()

        wait_until(holds)

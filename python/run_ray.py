"""Runs commands on a Ray cluster, in any Python from 3.9 on that has `ray`.

Sluice uses it to start nodes. A node is one `sluice agent` command, which offers its host to a
training run. Each line of JSON on standard input gets a reply on standard output, which has just an
"error" on failure:

    {"op": "start", "name", "bundle", "command", "key_file", "log"}  ->  {}
    {"op": "list"}                                                   ->  {"nodes": {name: placed}}
    {"op": "stop", "names"}                                          ->  {}

Ray's nodes lack this file. Ray sends them Keeper by value, since it is defined in __main__.
"""

import contextlib
import inspect
import json
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent import futures
from pathlib import Path
from typing import Any, TypeVar

GRACE_SECONDS = 5
TIMEOUT_SECONDS = 30  # Ray itself retries an absent cluster for many minutes.

T = TypeVar("T")


def guard(lifeline: int, command: list[str], key: bytes, grace: float) -> None:
    """Runs the command until it ends or the pipe `lifeline` closes, and prints how it ended.

    This is a program of its own, sent as source. Ray kills an actor together with its children and
    its process group, which would leave the command no time to clean up and the key file in place.
    """
    import contextlib
    import ctypes
    import os
    import select
    import signal
    import subprocess
    import sys
    import tempfile
    import time

    if os.fork():  # The fork carries on as an orphan, so Ray does not find it among the children.
        os._exit(0)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])  # Ray's threads block some signals.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("the command's guard got SIGTERM"))
    tail = bytearray()

    def die_with_parent() -> None:
        pr_set_pdeathsig = 1
        ctypes.CDLL(None).prctl(pr_set_pdeathsig, ctypes.c_ulong(signal.SIGTERM))

    def read_output(seconds: float) -> bool:
        if not select.select([output], [], [], seconds)[0]:
            return False
        tail.extend(os.read(output, 1 << 20))
        del tail[:-4096]
        return True

    output, sink = os.pipe()
    with tempfile.NamedTemporaryFile(prefix="sluice-key-", buffering=0) as key_file:
        key_file.write(key)
        try:
            child = subprocess.Popen(
                [*command, "--key-file", key_file.name],
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=sink,
                start_new_session=True,
                preexec_fn=die_with_parent,
            )
        except OSError as error:
            sys.exit(f"cannot run {command[0]} on {os.uname().nodename}: {error.strerror}")
        try:
            while child.poll() is None and not select.select([lifeline], [], [], 0)[0]:
                read_output(0.1)
        finally:
            child.terminate()
            child.send_signal(signal.SIGCONT)  # A suspended process cannot act on SIGTERM.
            end = time.monotonic() + grace
            while child.poll() is None and time.monotonic() < end:
                read_output(0.02)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
    status = child.wait()
    read_output(0)
    how = f"status {status}" if status >= 0 else f"signal {-status}"
    sys.stdout.buffer.write(f"ended with {how} on {os.uname().nodename}\n".encode() + tail)


class Keeper:
    """The Ray actor that runs one command, under `guard`.

    It holds the write end of the pipe `lifeline`. That end closes however the actor dies, which
    tells the guard to stop the command.
    """

    def __init__(self, guard_source: str, has_gpus: bool) -> None:
        self.program = f"{guard_source}\nimport pickle, sys\nguard(*pickle.load(sys.stdin.buffer))"
        self.lifeline, self.held_end = os.pipe()
        # Newer versions of Ray leave all GPUs visible to an actor that reserved none.
        self.extra_env = {} if has_gpus else {"CUDA_VISIBLE_DEVICES": ""}

    def run(self, command: list[str], key: bytes) -> str:
        done = subprocess.run(
            [sys.executable, "-I", "-c", self.program],
            input=pickle.dumps((self.lifeline, command, key, GRACE_SECONDS)),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | self.extra_env,
            pass_fds=[self.lifeline],
            start_new_session=True,
        )
        return done.stdout.decode(errors="replace")

    def stop(self) -> None:
        os.close(self.held_end)


class Node:
    """Runs one command in a Ray placement group of its own."""

    def __init__(self, ray: Any, keeper_class: Any, request: dict[str, Any]) -> None:
        self.ray = ray
        self.name, self.log, command = request["name"], request["log"], request["command"]
        key = Path(request["key_file"]).read_bytes()
        bundle = {name: amount for name, amount in request["bundle"].items() if amount}
        self.placed = self.stopping = False
        self.group = ray.util.placement_group([bundle])
        try:
            self.keeper = keeper_class.options(
                num_cpus=bundle.get("CPU", 0),
                num_gpus=bundle.get("GPU", 0),
                max_concurrency=2,  # Keeper.stop must get through while Keeper.run blocks.
                max_restarts=0,
                scheduling_strategy=ray.util.scheduling_strategies.PlacementGroupSchedulingStrategy(
                    self.group
                ),
            ).remote(inspect.getsource(guard), "GPU" in bundle)
        except Exception:
            self.release()
            raise
        self.ended = in_background(lambda: self.follow(command, key))

    def follow(self, command: list[str], key: bytes) -> None:
        """Runs the command once Ray has placed the node, and logs an end that nobody asked for."""
        try:
            self.ray.get(self.group.ready())
            self.placed = True
            if self.stopping:
                return
            outcome = self.ray.get(self.keeper.run.remote(command, key))
        except Exception as error:
            outcome = f"lost by Ray: {error}"
        if self.stopping:
            return
        try:
            with open(self.log, "a", encoding="utf-8") as log:
                print(f"{self.name}: {outcome.rstrip()}", file=log)
        except OSError as error:
            print(f"{error}\n{self.name}: {outcome}", file=sys.stderr)
        self.release()

    def release(self) -> None:
        self.ray.util.remove_placement_group(self.group)


class Driver:
    """Connects to Ray, and serves the start, list and stop requests."""

    def __init__(self) -> None:
        address = os.environ.get("RAY_ADDRESS") or "auto"
        if address == "local":
            raise ValueError("RAY_ADDRESS=local would start a cluster; name one that is running")
        # Under `uv run`, Ray would upload the working folder, with every run in it.
        os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
        try:
            import ray
        except ImportError as error:
            raise ImportError(f"cannot import ray in {sys.executable}: {error}") from None
        try:
            call_with_timeout(lambda: ray.init(address=address, log_to_driver=False))
        except Exception as error:
            raise ConnectionError(f"cannot reach Ray at {address}: {describe(error)}") from None
        self.ray = ray
        self.keeper_class = ray.remote(Keeper)
        self.nodes: dict[str, Node] = {}

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        self.nodes = {name: node for name, node in self.nodes.items() if not node.ended.done()}
        if request["op"] == "list":
            return {"nodes": {name: node.placed for name, node in self.nodes.items()}}
        if request["op"] == "start":
            call_with_timeout(lambda: self.start(request))
        elif request["op"] == "stop":
            call_with_timeout(lambda: self.stop(request["names"]))
        else:
            raise ValueError(f"there is no op {request['op']!r}")
        return {}

    def start(self, request: dict[str, Any]) -> None:
        if request["name"] in self.nodes:
            raise ValueError(f"{request['name']} is started already")
        node = Node(self.ray, self.keeper_class, request)
        self.nodes[node.name] = node

    def stop(self, names: list[str]) -> None:
        nodes = [self.nodes.pop(name) for name in names if name in self.nodes]
        for node in nodes:
            node.stopping = True
        placed = [node for node in nodes if node.placed]
        for node in placed:
            node.keeper.stop.remote()
        futures.wait([node.ended for node in placed], GRACE_SECONDS + 2)
        for node in nodes:
            node.release()


def in_background(function: Callable[[], T]) -> futures.Future[T]:
    future: futures.Future[T] = futures.Future()

    def run() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def call_with_timeout(function: Callable[[], T]) -> T:
    """Calls `function`, and raises TimeoutError if it takes more than TIMEOUT_SECONDS."""
    future = in_background(function)
    if not futures.wait([future], TIMEOUT_SECONDS).done:
        raise TimeoutError(f"Ray did not answer within {TIMEOUT_SECONDS}s")
    return future.result()


def describe(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"the request lacks {error}"
    return str(error).strip().partition("\n")[0] or type(error).__name__


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Ray prints from C++ too.
    try:
        driver = Driver()
    except Exception as error:
        for _ in sys.stdin.buffer:
            print(json.dumps({"error": describe(error)}), file=replies, flush=True)
        return
    with contextlib.suppress(BrokenPipeError, KeyboardInterrupt):
        for line in sys.stdin.buffer:
            try:
                reply = driver.answer(json.loads(line))
            except Exception as error:
                reply = {"error": describe(error)}
            print(json.dumps(reply), file=replies, flush=True)
    with contextlib.suppress(TimeoutError):
        driver.answer({"op": "stop", "names": list(driver.nodes)})


if __name__ == "__main__":
    del sys.path[0]  # Ray would put this folder on its workers' path.
    main()
    sys.stdout.flush()
    os._exit(0)  # Ray's own shutdown waits on a cluster that is gone.

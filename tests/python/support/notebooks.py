"""Runs cells in a real Jupyter kernel, which is reached through Unix sockets."""

import contextlib
import json
import os

from jupyter_client import KernelManager

from harness import BIN, DEADLINE, ROOT


def with_api(environment):
    """Returns the variables with which the checkout's `import sluice` finds the built program."""
    return environment | {"PYTHONPATH": str(ROOT / "python"), "PATH": f"{BIN}:{os.environ['PATH']}"}


def code_cells(file):
    cells = json.loads(file.read_text())["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]


class Kernel:
    def __init__(self, manager):
        self.manager, self.client = manager, manager.blocking_client()
        self.client.start_channels()
        self.client.wait_for_ready(DEADLINE)

    def start(self, code):
        return self.client.execute(code, stop_on_error=False)

    def output_of(self, request, *, raises=None):
        """Waits for a cell, and returns what it has printed, shown or raised."""
        texts, errors = [], []
        while True:
            message = self.client.get_iopub_msg(timeout=DEADLINE)
            content = message["content"]
            if message["parent_header"].get("msg_id") != request:
                continue
            if content.get("execution_state") == "idle":
                assert errors == ([raises] if raises else []), "".join(texts)
                return "".join(texts)
            errors += [content["ename"]] if "ename" in content else []
            texts += [content.get(key, "") for key in ("text", "evalue")]
            texts.append(content.get("data", {}).get("text/plain", ""))

    def run(self, code, **options):
        return self.output_of(self.start(code), **options)


@contextlib.contextmanager
def kernel_in(project):
    manager = KernelManager(transport="ipc", ip=str(project.folder / "k"))
    environment = with_api(project.environment) | {"IPYTHONDIR": str(project.folder / "ipython")}
    manager.start_kernel(cwd=project.folder, env=environment)
    kernel = Kernel(manager)
    try:
        yield kernel
    finally:
        kernel.client.stop_channels()
        manager.shutdown_kernel(now=True)

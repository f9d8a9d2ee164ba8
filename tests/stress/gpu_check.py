"""Runs every check that needs a GPU, goes on after a failure, and prints one table."""

import argparse
import contextlib
import os
import re
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import msgpack

from harness import BIN, FIRST_GPU, ROOT

ARCHIVE = "gpu-check-logs.tar.gz"
KEPT_FILES = ["*.log", "config.yaml", "metrics.jsonl"]
MISSED_TARGET = 33  # The exit status of bench/gpu_step.py if it ran well, but slowly.
WARM_UP = "import torch, transformers.models.qwen2.modeling_qwen2"
WARM_UP_CUDA = "; x = torch.ones(8, 8, device='cuda'); (x @ x).sum().item()"
WARM_UP_SECONDS = 80
FOUR_GPUS = "0,1,2,3"  # CUDA ignores the numbers of GPUs that are absent.
ALL_GPUS = os.environ.get("CUDA_VISIBLE_DEVICES", FOUR_GPUS)


class Check(NamedTuple):
    name: str
    seconds: int  # It gets these, and what those before it left. Together they are 9 minutes.
    commands: object  # From a scratch folder to the commands, each of which has its own process.


def tensor_tests(tags, gpus=None):
    """Each case has a process, so that one that crashes or breaks its GPU hides no other.

    `gpus` replaces the check's one GPU. A case skips whatever needs more than it sees.
    """

    def commands(_):
        program = BIN / "tensor-tests"
        usage = subprocess.run([program, "--help"], capture_output=True, text=True).stdout
        catch2_v2 = "--list-test-names-only" in usage
        flags = ["--list-test-names-only"] if catch2_v2 else ["--list-tests", "--verbosity=quiet"]
        names = subprocess.run([program, tags, *flags], capture_output=True, text=True).stdout
        cases = [name.replace(",", r"\,") for name in names.splitlines() if name]
        prefix = ["env", f"CUDA_VISIBLE_DEVICES={gpus}"] if gpus else []
        return [[*prefix, program, case] for case in cases or [tags]]

    return commands


def pytest(file, words):
    options = ["-o", "addopts=-q", "-p", "no:cacheprovider", "-k", words]
    command = [sys.executable, "-m", "pytest", f"tests/python/{file}", *options]
    return lambda folder: [[*command, f"--basetemp={folder}"]]


def checks(device):
    on_gpu = device != "cpu"
    collective, fetched = ("nccl", "cuda_ipc") if on_gpu else ("zeromq", "stream")
    models = "(logits_match or gradient_matches) and (gemma3_text or qwen3_5_moe_text)"
    all_gpus = ALL_GPUS if device == "cuda" else FOUR_GPUS
    gpu_step = [sys.executable, "bench/gpu_step.py", f"--device={device}"]
    kill = f"during_an_update and killed and {collective}"
    rows = [
        Check("kernels against their twins", 70, tensor_tests("[device]~[memory]~[ranks]")),
        Check("sharded and offloaded learners", 30, tensor_tests("[ranks]", all_gpus)),
        Check(
            "logits and gradient against transformers",
            40,
            pytest("models/test_families.py", models),
        ),
        Check("the quickstart", 30, pytest("models/test_training.py", "quickstart_learns")),
        Check(
            f"weights by {fetched} and shared_memory",
            30,
            pytest("models/test_broadcast.py", f"in_order and ({fetched} or shared_memory)"),
        ),
        Check(
            f"broadcast by {collective}",
            20,
            pytest("models/test_broadcast.py", f"in_order and {collective}"),
        ),
        Check(
            f"all-reduce by {collective}",
            25,
            pytest("models/test_learners.py", "on_the_builtin_task"),
        ),
        Check("a kill during a broadcast", 40, pytest("models/test_broadcast.py", kill)),
        Check(
            "bfloat16, LoRA, resumes and evaluation",
            60,
            pytest("models/test_device_trials.py", "test"),
        ),
    ]
    if on_gpu:
        rows.append(
            Check("the memory plan against its peaks", 25, tensor_tests("[memory]", all_gpus))
        )
    rows.append(Check("the GPU workload", 170, lambda folder: [[*gpu_step, f"--folder={folder}"]]))
    if device == "strict":
        rows.append(Check("launches, copies and waits", 10, tensor_tests("[strict]")))
    return rows


def run(command, deadline, log):
    """Returns the verdict. Whatever the command started ends with it."""
    with log.open("a") as output:
        process = subprocess.Popen(
            command, cwd=ROOT, stdout=output, stderr=output, start_new_session=True
        )
    try:
        status = process.wait(max(0, deadline - time.monotonic()))
        if status < 0:
            with log.open("a") as output:
                print(f"{command[-1]} was ended by {signal.Signals(-status).name}", file=output)
        return {0: "passed", MISSED_TARGET: "TOO SLOW"}.get(status, "FAILED")
    except subprocess.TimeoutExpired:
        return "TIMED OUT"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def run_check(check, deadline, work):
    """Returns the verdict, and a line about it."""
    folder = work / re.sub(r"\W+", "-", check.name)
    log = folder.with_suffix(".log")
    commands = check.commands(folder)
    # One case that hangs must leave the others some time.
    most = (deadline - time.monotonic()) / min(2, len(commands))
    verdicts = [run(command, min(deadline, time.monotonic() + most), log) for command in commands]
    failures = [(v, c[-1]) for v, c in zip(verdicts, commands, strict=True) if v != "passed"]
    if len(commands) == 1:
        last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
        return verdicts[0], last_line
    if not failures:
        return "passed", f"{len(commands)} cases passed"
    verdict, first = failures[0]
    return verdict, f"{len(failures)} of {len(commands)} cases, first: {first}".replace("\\", "")


def write_archive(work, path):
    """Of the checks' output, and of what their trials logged."""
    with tarfile.open(path, "w:gz") as archive:
        for file in sorted(file for kind in KEPT_FILES for file in work.rglob(kind)):
            archive.add(file, Path("gpu-check", file.relative_to(work)))


def name_the_gpu():
    survey = msgpack.unpackb(subprocess.check_output([BIN / "sluice-engine", "survey"]))
    if not survey["cards"]:
        sys.exit(f"There is no GPU: {survey['why_none']}. --device strict needs none")
    return survey["cards"][0]["name"]


def warm_up(device, log):
    """The first reading of gigabytes of libraries must not count against a check."""
    deadline = time.monotonic() + WARM_UP_SECONDS
    run([BIN / "sluice-engine", "facts"], deadline, Path(os.devnull))
    run([sys.executable, "-c", WARM_UP + (WARM_UP_CUDA if device == "cuda" else "")], deadline, log)


def parse_arguments():
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the checks with one in their name")
    parser.add_argument(
        "--device",
        choices=["cuda", "strict", "cpu"],
        default="cuda",
        help="strict runs the GPU's code on the CPU, and cpu runs the CPU's own (default: cuda)",
    )
    parser.add_argument(
        "--logs", type=Path, default=Path(), metavar="DIR", help=f"where to write {ARCHIVE}"
    )
    parser.add_argument(
        "--patience", type=float, help="multiplies the time limits (default: 1 on cuda, else 20)"
    )
    options = parser.parse_args()
    options.patience = options.patience or (1 if options.device == "cuda" else 20)
    rows = checks(options.device)
    options.checks = [row for row in rows if any(w in row.name for w in options.words or [""])]
    names = "; ".join(row.name for row in rows)
    if unknown := [word for word in options.words if word not in names]:
        parser.error(f"no check has {unknown[0]!r} in its name. They are: {names}")
    if options.patience < 0:
        parser.error("--patience must be over 0")
    if not (BIN / "tensor-tests").exists():
        parser.error(f"{BIN} lacks tensor-tests. SLUICE_TEST_BIN must name a build's bin folder")
    try:
        options.logs.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=options.logs).close()
    except OSError as error:
        parser.error(f"--logs: {error}")
    return options


def main():
    options = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    os.environ |= {
        "SLUICE_TEST_DEVICE": options.device,
        "CUDA_VISIBLE_DEVICES": {"cuda": FIRST_GPU, "strict": "0", "cpu": ""}[options.device],
        "HF_HUB_OFFLINE": "1",
    }
    device = "the CPU" if options.device == "cpu" else name_the_gpu()
    archive = (options.logs / ARCHIVE).resolve()
    print(f"Checking on {device}. The logs go to {archive}\n", flush=True)

    verdicts = set()
    with tempfile.TemporaryDirectory(prefix="sluice-gpu-check-") as name:
        work = Path(name)
        warm_up(options.device, work / "warm-up.log")
        deadline = time.monotonic()
        for check in options.checks:
            start = time.monotonic()
            deadline = max(deadline, start) + check.seconds * options.patience
            try:
                verdict, line = run_check(check, deadline, work)
            finally:
                write_archive(work, archive)
            verdicts.add(verdict)
            seconds = time.monotonic() - start
            print(f"{check.name:42}{verdict:10}{seconds:4.0f} s  {line:.200}", flush=True)
    sys.exit(verdicts != {"passed"})


if __name__ == "__main__":
    main()

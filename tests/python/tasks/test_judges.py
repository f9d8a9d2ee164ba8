"""The manual's judge, against a server that counts its calls and refuses some."""

import contextlib
import json
import re
import select
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

from harness import ENDLESS, ROOT, wait_until


class Judge(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Verdicts)
        self.lock = threading.Lock()
        self.open = set()  # The connections of the requests that have no verdict yet.
        self.most_open = self.calls = 0
        self.refused = {}  # The time at which each body was refused.
        self.backoffs = []


def is_awaited(connection):
    """A caller sends nothing more while it waits, so a readable socket means that it is gone."""
    return not select.select([connection], [], [], 0)[0]


class Verdicts(BaseHTTPRequestHandler):
    def do_POST(self):
        body, judge = self.rfile.read(int(self.headers["Content-Length"])), self.server
        with judge.lock:
            judge.open.add(self.connection)
            judge.calls += 1
            judge.most_open = max(judge.most_open, sum(map(is_awaited, judge.open)))
            if body in judge.refused:
                judge.backoffs.append(time.monotonic() - judge.refused.pop(body))
            elif judge.calls % 10 == 0:
                judge.refused[body] = time.monotonic()
            is_refused = body in judge.refused
        time.sleep(0.1)  # A judge is slow, and so its calls overlap.
        with judge.lock:
            judge.open.remove(self.connection)
        verdict = {"role": "assistant", "content": f"I have read it.\nScore: {len(body) % 11}"}
        reply = json.dumps({"choices": [{"index": 0, "message": verdict}]}).encode()
        self.send_response(429 if is_refused else 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


@pytest.fixture
def judge(project):
    with Judge() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        project.environment |= {"JUDGE_BASE_URL": url, "JUDGE_API_KEY": "a key", "no_proxy": "*"}
        [source] = re.findall(
            r"```python\n(# judge.py.*?)```", (ROOT / "docs/judges.md").read_text(), re.S
        )
        (project.folder / "judge.py").write_text(source)
        yield server
        server.shutdown()


def reward(**fields):
    return f"task.reward={json.dumps({'function': 'judge.py:judge', **fields})}"


def test_calls_stay_within_the_limit_through_kills_and_are_retried(project, judge):
    settings = ["rollout.count=2", "train.max_staleness=1", "checkpoint.every=1"]
    launcher = project.start(ENDLESS, reward(max_concurrent=3, retries=4), *settings)
    project.train_on()
    wait_until(lambda: judge.most_open == 3)
    for name in ("manager", "rollout-1"):
        project.actor(name).kill()
        wait_until(lambda: f"Replacing {name}" in project.log("supervisor"))  # noqa: B023
        project.train_on()
    project.stop(launcher)
    assert judge.most_open == 3
    assert judge.backoffs and min(judge.backoffs) >= 0.5
    assert set(project.column("metrics", "failed_samples")) == {0}
    assert max(project.column("metrics", "retries/judge")) > 0
    assert all(row["extra"]["verdict"].startswith("I have read") for row in project.rows("samples"))


def test_a_calls_child_process_ends_even_if_the_guard_of_its_scorer_is_killed(project):
    project.write_reward("""
        import os, pathlib, signal, subprocess, time
        def reward(completions, **_):
            if not os.path.exists("child"):
                child = subprocess.Popen(["sleep", "600"])
                pathlib.Path("child").write_text(str(child.pid))
                os.kill(os.getppid(), signal.SIGKILL)
                time.sleep(600)
            return [len(each) for each in completions]
    """)
    launcher = project.start(ENDLESS, "task.reward_processes=1")
    project.train_on()
    with contextlib.suppress(psutil.NoSuchProcess):
        child = psutil.Process(int((project.folder / "child").read_text()))
        assert child.status() == psutil.STATUS_ZOMBIE
    project.stop(launcher)


def test_a_sample_fails_after_its_last_retry_and_a_new_limit_keeps_the_scores_comparable(project):
    (project.folder / "judge.py").write_text(
        "def judge(solution_str, ground_truth, **_):\n"
        "    print(ground_truth, file=open('calls', 'a'))\n"
        "    return 1 / ground_truth + len(solution_str)\n"
    )
    settings = ["task.eval_data=data.jsonl", "task.shuffle=false", "train.steps=1"]
    output = project.run(reward(retries=1), *settings)
    assert "ZeroDivisionError" in output
    assert (project.folder / "calls").read_text().split().count("0") == 2 * (1 + 4 + 1)
    project.resume(reward(max_concurrent=8), "train.steps=2")
    assert not any("revision" in row for row in project.rows("eval"))
    assert "max_concurrent: expected a whole" in project.check(reward(max_concurrent=1.5), status=2)

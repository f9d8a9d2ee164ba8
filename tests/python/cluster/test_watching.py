"""TensorBoard, Prometheus and Weights & Biases, each read by its own tools."""

import json
import re
import socket
import subprocess
import urllib.error
import urllib.request
import uuid

import psutil
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from harness import ENDLESS, ROOT, wait_until
from network import Namespace

SMALL = [ENDLESS, "train.groups_per_step=4"]
ODD_NAME = 'a "b"\\\n{c} é'


def curves_in_files(project):
    curves = {}
    for series, name in (("train", "metrics"), ("eval", "eval")):
        for row in project.rows(name):
            for key, value in row.items():
                if key != "step" and value is not None:
                    curves.setdefault(f"{series}/{key}", []).append((row["step"], value))
    return curves


def assert_has_the_curves(reader, project):
    reader.Reload()
    curves = curves_in_files(project)
    assert set(reader.Tags()["scalars"]) == curves.keys()
    for tag, points in curves.items():
        events = reader.Scalars(tag)
        assert [event.step for event in events] == [step for step, _ in points]
        assert [event.value for event in events] == pytest.approx([value for _, value in points])


def reader_of(project):
    return EventAccumulator(str(project.trial / "tensorboard"), size_guidance={"scalars": 0})


def lose_some_steps(project):
    """Returns once they have been trained again."""
    reached = len(project.rows("metrics"))
    project.actor("learner-0").kill()
    wait_until(lambda: "Going on from" in project.log("supervisor"))
    wait_until(lambda: len(project.rows("metrics")) > reached)


def test_tensorboard_finds_the_surviving_history_whether_it_was_watching_or_not(project):
    launcher = project.start_quickstart(*SMALL, "eval.every=20", "checkpoint.keep_best=0")
    project.train_on(30)
    watching = reader_of(project).Reload()
    assert watching.Scalars("train/reward")
    lose_some_steps(project)
    project.stop(launcher)
    assert_has_the_curves(watching, project)
    assert_has_the_curves(reader_of(project), project)
    project.finish_history(100)
    assert_has_the_curves(reader_of(project), project)
    times = [event.wall_time for event in reader_of(project).Reload().Scalars("train/loss")]
    assert times == sorted(times)


def scrape(project, **headers):
    [url] = wait_until(lambda: re.findall(r"Metrics are at (\S+)", project.log("supervisor")))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(urllib.request.Request(url, headers=headers)) as response:
        return response.read().decode()


def test_promtool_accepts_the_endpoint_which_is_on_loopback(project):
    project.write_reward(f"""
        def reward(completions, log_metric, **_):
            log_metric({ODD_NAME!r}, 2.5)
            return [len(c) for c in completions]
    """)
    launcher = project.start(ENDLESS, "log.prometheus=0", "task.eval_data=data.jsonl")
    project.train_on()
    project.scale(rollout=0)
    last = wait_until(
        lambda: (
            f'sluice_train_step{{experiment="e",trial="t"}} {len(project.rows("metrics"))}\n'
            in (text := scrape(project))
            and "sluice_actor_up{" in text
            and (text, project.rows("metrics")[-1])
        )
    )
    text, row = last
    promtool = [ROOT / ".deps" / "promtool", "check", "metrics"]
    verdict = subprocess.run(promtool, input=text, capture_output=True, text=True)
    assert (verdict.returncode, verdict.stdout + verdict.stderr) == (0, "")
    values = dict(re.findall(r'^sluice_train\{.*metric="(.*)"\} (\S+)$', text, re.MULTILINE))
    assert {json.loads(f'"{k}"'): float(v) for k, v in values.items()} | {
        "step": row["step"]
    } == row
    assert 'sluice_eval{experiment="e",trial="t",metric="reward"}' in text
    sockets = psutil.Process(launcher.pid).net_connections()
    assert [each.laddr.ip for each in sockets if each.status == "LISTEN"] == ["127.0.0.1"]
    project.stop(launcher)


def test_beyond_loopback_a_scrape_needs_the_token(project):
    assert "needs log.prometheus_token_file" in project.check(
        "log.prometheus=0.0.0.0:9464", status=2
    )
    assert "No such file" in project.check("log.prometheus_token_file=token", status=2)
    (project.folder / "token").write_text("secret\r\n")
    launcher = project.start_quickstart(
        *SMALL, "log.prometheus=0", "log.prometheus_token_file=token"
    )
    assert "sluice_last_step" in scrape(project, Authorization="Bearer secret")
    for headers in ({}, {"Authorization": "Bearer secre"}):
        with pytest.raises(urllib.error.HTTPError, match="401"):
            scrape(project, **headers)
    project.stop(launcher)


@pytest.fixture
def offline(project):
    """W&B's client has no network at all."""
    with Namespace(f"sluice-{uuid.uuid4().hex[:8]}") as namespace:
        namespace.ip("link set lo up")
        project.prefix = namespace.prefix
        project.environment |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
        project.environment["HOME"] = str(project.folder)
        yield project


def offline_runs(project):
    """Each one's id and curves, the oldest first."""
    from wandb.proto.wandb_internal_pb2 import Record

    runs = []
    for file in sorted(
        project.trial.glob("wandb/offline-run-*/*.wandb"), key=lambda f: f.stat().st_mtime
    ):
        curves = {}
        for data in records_in(file.read_bytes()):
            items = Record.FromString(data).history.item
            row = {
                item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items
            }
            for key in filter(lambda key: "/" in key, row):
                curves.setdefault(key, []).append((row["step"], row[key]))
        runs.append((file.stem, curves))
    return runs


def records_in(log):
    """After 7 bytes, a LevelDB log: blocks of pieces, each after a checksum, length and kind."""
    at, record = 7, b""
    while at + 7 <= len(log):
        if (left := -at % 32768) in range(1, 7):
            at += left
            continue
        length, kind = int.from_bytes(log[at + 4 : at + 6], "little"), log[at + 6]
        record += log[at + 7 : (at := at + 7 + length)]
        if kind in (1, 4):
            yield record
            record = b""


def test_wandb_offline_gets_a_new_run_only_if_steps_are_lost(offline):
    launcher = offline.start_quickstart(
        *SMALL, "log.wandb=p", "eval.every=50", "checkpoint.keep_best=0"
    )
    wait_until(lambda: "The W&B run is" in offline.log("supervisor"))
    offline.train_on(5)
    lose_some_steps(offline)
    offline.stop(launcher)
    [(superseded, _), (run, curves)] = offline_runs(offline)
    assert run != superseded
    assert curves == curves_in_files(offline)

    offline.finish_history(100)
    [_, _, (resumed, more)] = offline_runs(offline)
    assert resumed == run
    assert curves["train/loss"] + more["train/loss"] == curves_in_files(offline)["train/loss"]


def test_loggers_that_fail_stop_no_training(offline):
    offline.run_quickstart("train.steps=1", "log.tensorboard=false")
    (offline.trial / "tensorboard").touch()
    launcher = offline.start_resume(ENDLESS, "log.tensorboard=true", "log.wandb=p")
    [client] = wait_until(
        lambda: [p for p in offline.processes() if "to_wandb" in p.info["cmdline"]]
    )
    client.suspend()
    offline.train_on(5)
    client.kill()
    wait_until(lambda: "log.wandb has failed, and training goes on" in offline.log("supervisor"))
    offline.train_on()
    assert "warning: log.tensorboard has failed, and training goes on" in offline.stop(launcher)


def test_a_port_in_use_is_named_and_stops_no_training(project):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        port = taken.getsockname()[1]
        output = project.run_quickstart("train.steps=2", f"log.prometheus={port}")
    assert f"cannot listen at 127.0.0.1:{port}: Address already in use" in output
    project.check_history(100)

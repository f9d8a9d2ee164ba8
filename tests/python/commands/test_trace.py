"""Where a trial's time went: the trace, and the split of each step."""

import json
import time
from collections import Counter, defaultdict
from itertools import pairwise

import pytest

from harness import DEADLINE, ENDLESS, wait_until

PARTS = ["generating", "scoring", "learning", "publishing", "waiting"]


def read_trace(project):
    """Each process in turn, as its name and its spans."""
    events = json.loads((project.trial / "trace.json").read_text())["traceEvents"]
    spans = defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            spans[event["pid"]].append(event)
    names = [event for event in events if event["name"] == "process_name"]
    return [(event["args"]["name"], spans[event["pid"]]) for event in names]


def test_a_trace_has_every_actor_on_one_timeline(project):
    assert "trace.json" in project.run("--trace", "train.steps=3")
    processes = dict(read_trace(project))
    assert processes.keys() == {"supervisor", "manager", "rollout-0", "generation-0", "learner-0"}
    counts = {name: Counter(span["name"] for span in spans) for name, spans in processes.items()}
    assert counts["rollout-0"] == dict.fromkeys(["fetching", "generating", "scoring"], 12)
    assert counts["learner-0"]["update"] == 3
    assert counts["manager"].keys() >= {"generating", "learning"}

    def first(process, name):
        return min(span["ts"] for span in processes[process] if span["name"] == name)

    order = [("learner-0", "load"), ("rollout-0", "generating"), ("generation-0", "generate")]
    times = [first(*each) for each in [*order, ("rollout-0", "scoring"), ("learner-0", "update")]]
    assert times == sorted(times)
    for spans in processes.values():
        for one, other in pairwise(sorted(spans, key=lambda s: (s["tid"], s["ts"], s["dur"]))):
            assert one["tid"] != other["tid"] or one["ts"] + one["dur"] <= other["ts"]


def test_a_trace_outlives_kills_and_torn_lines(project):
    launcher = project.start("--trace", ENDLESS, "checkpoint.every=1")
    wait_until(project.checkpoints)
    project.kill_all()
    launcher.communicate(timeout=DEADLINE)
    with (project.trial / "logs" / "learner-0.trace.log").open("a") as file:
        file.write('{"ph":"B","na')
    resumed = time.time()
    project.finish_history(16, "--trace")
    managers = [spans for name, spans in read_trace(project) if name == "manager"]
    assert max(span["ts"] + span["dur"] for span in managers[0]) < resumed * 1e6
    learners = [spans for name, spans in read_trace(project) if name == "learner-0"]
    assert [any(span["name"] == "update" for span in spans) for spans in learners] == [True, True]


def test_without_the_flag_nothing_is_traced_and_each_steps_time_is_split(project):
    project.run()
    assert not list(project.trial.rglob("*trace*"))
    for row in project.rows("metrics"):
        times = [row[f"{part}_time"] for part in PARTS]
        assert sum(times) == pytest.approx(row["step_time"])
        assert min(times) >= 0
        assert row["generating_time"] > 0 and row["learning_time"] > 0

"""`import sluice`, as a script uses it."""

import functools
import os
import subprocess
import sys
import threading
from textwrap import dedent

import pytest
from datasets import Dataset, DatasetDict

import sluice
from harness import BIN, wait_until
from notebooks import with_api

ROWS = [{"prompt": f"say {i}", "answer": i} for i in range(8)]
SMALL = {"sampling": {"max_new_tokens": 4, "group_size": 4}, "train.groups_per_step": 2}


@pytest.fixture
def api(project, monkeypatch):
    """Returns the arguments of a small trial. This process is not among the project's."""
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("PATH", f"{BIN}:{os.environ['PATH']}")
    for name in ("SLUICE_RUNS", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.setenv(name, project.environment[name])
    return {
        "model": project.model,
        "data": ROWS,
        "reward": "exact",
        "config": SMALL | {"train.steps": 2},
    }


def start_script(project, source):
    script = project.folder / "scripts" / "train.py"
    script.parent.mkdir(exist_ok=True)
    script.write_text(f"import sluice\nMODEL = {str(project.model)!r}\n{dedent(source)}")
    options = {"cwd": project.folder, "env": with_api(project.environment), "text": True}
    return subprocess.Popen(
        [sys.executable, script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options
    )


def test_a_started_trial_is_watched_stopped_and_resumed_with_another_reward(project, api):
    def scaled(completions, factor, **_):
        return [factor * len(text) for text in completions]

    doubled = (
        Dataset.from_list(ROWS)
        .select([1, 3])
        .with_transform(lambda rows: rows | {"answer": [2 * each for each in rows["answer"]]})
    )
    rewards = [
        functools.partial(scaled, factor=3),
        {"function": lambda answer: answer, "weight": 2},
    ]
    config = SMALL | {"train.steps": 1_000_000, "sampling.stop": "[END]"}
    trial = sluice.start("e/t", **api | {"data": doubled, "reward": rewards, "config": config})
    assert trial.status()["state"] == "running"
    with pytest.raises(sluice.TrialError, match="no model yet"):
        _ = trial.model_path
    with pytest.raises(sluice.InputError, match="running already"):
        trial.resume()
    wait_until(trial.metrics)
    assert trial.stop().wait().status()["state"] == "stopped"
    assert (trial.model_path / "model.safetensors").exists()
    for row in trial.samples():
        assert row["answer"] == 2 * int(row["prompt_text"].split()[2])
        assert row["rewards"] == {"scaled": 3 * len(row["completion"]), "function": row["answer"]}
    assert '"[END]"' in (trial.folder / "config.yaml").read_text()

    steps = len(trial.metrics()) + 1
    again = sluice.Trial("e/t").resume(
        {"train.steps": steps}, reward=lambda answer: [5] * len(answer)
    )
    assert again.metrics()[-1]["reward"] == 5 and again.evaluations() == []
    project.check_history(2)


def test_bad_input_raises_and_leaves_nothing(project, api, monkeypatch):
    monkeypatch.setenv("JUDGE_API_KEY", secret := "sk-not-for-storing")
    lock, large = threading.Lock(), os.urandom(17 << 20)
    for change, message in [
        (
            {"config": {"num_generations": 8}},
            "^Sluice's key for num_generations is sampling.group_size",
        ),
        ({"config": {"train.steps": 1}}, "^sampling.max_new_tokens is required"),
        ({"config": "absent.yaml"}, "cannot open absent.yaml"),
        ({"model": lock}, "model.path: a lock cannot be a setting. Give its hub id"),
        ({"data": DatasetDict(train=Dataset.from_list(ROWS))}, r"dataset\['train'\]"),
        ({"data": Dataset.from_list(ROWS).to_iterable_dataset()}, "Of a stream, take a list"),
        ({"data": [{"prompt": "a", "answer": [{1: 2}]}]}, "row 0: the key 1 is not text"),
        ({"reward": {"function": "exact", "kwargs": {"a": secret}}}, "task.reward holds the value"),
        ({"data": ["say 1"]}, "row 0 is a str"),
        ({"data": [{"prompt": "a", "tags": {1}}]}, "row 0: JSON cannot hold a set"),
        ({"data": [{"question": "a"}]}, "has no column 'prompt'"),
        ({"reward": lambda **_: lock}, "cannot be stored: cannot pickle '_thread.lock'"),
        ({"reward": lambda **_: large}, "over the limit of 16 MiB"),
        ({"reward": lambda **_: secret}, r"holds the value of \$JUDGE_API_KEY"),
        ({"reward": lambda missing: missing}, "missing a required argument: 'missing'"),
    ]:
        with pytest.raises(sluice.InputError, match=message):
            sluice.train("e/t", **api | change)
        assert not list(project.folder.glob("runs/*")), message
    with pytest.raises(sluice.InputError, match="expected a trial's name"):
        sluice.train("../t", **api)
    with pytest.raises(sluice.InputError, match="there is no trial 'e/t'"):
        sluice.Trial("e/t")


def test_a_refused_start_leaves_the_files_of_a_later_trial(project, api):
    refused = sluice.start("e/t", **api | {"reward": lambda missing: missing})
    wait_until(lambda: not (project.trial / "lock").exists())
    trial = sluice.train("e/t", **api)
    with pytest.raises(sluice.InputError, match="missing"):
        refused.wait()
    assert len(list(project.trial.glob("given/data_*"))) == 1
    assert sluice.train("e/next", **api | {"model": trial}).status()["state"] == "finished"


def test_a_failed_trial_raises_its_cause(api):
    config = api["config"] | {"train.max_failed_in_a_row": 2}
    with pytest.raises(sluice.TrialError, match=r"(?s)the trial failed.*ZeroDivisionError"):
        sluice.train("e/t", **api | {"config": config, "reward": lambda **_: 1 / 0})
    with pytest.raises(sluice.TrialError, match="ZeroDivisionError"):
        sluice.Trial("e/t").wait(progress=False)


def test_a_scripts_agent_trains_and_its_trial_saves_when_the_script_is_killed(project):
    (project.folder / "scripts").mkdir()
    (project.folder / "scripts" / "beside.py").write_text("def score(text): return len(text)")
    script = start_script(
        project,
        """
        import pandas
        from beside import score
        from openai import AsyncOpenAI

        async def solve(question, base_url, api_key):
            async with AsyncOpenAI(base_url=base_url, api_key=api_key) as client:
                asked = [{"role": "user", "content": question}]
                reply = await client.chat.completions.create(model="any", messages=asked)
            return score(reply.choices[0].message.content)

        config = {"task.agent": solve, "sampling.max_new_tokens": 4, "train.steps": 10**6}
        data = pandas.DataFrame({"question": ["a", "b"]})
        sluice.train("e/t", model=MODEL, data=data, config=config | {"train.groups_per_step": 2})
        """,
    )
    wait_until(lambda: project.rows("metrics") or script.poll() is not None)
    assert script.poll() is None, script.stdout.read()
    script.kill()
    wait_until(lambda: not project.processes())
    assert project.status()["state"] == "stopped" and project.checkpoints()
    assert set(project.rows("samples")[0]["rewards"]) == {"agent"}

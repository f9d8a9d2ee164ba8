"""init, doctor, --help and the schema."""

import json
import re
import runpy
import sys

import jsonschema
import pytest
import yaml

from harness import ROOT


def test_init_writes_a_project_that_is_ready_and_overwrites_nothing(project):
    assert "sluice run 'my demo/config.yaml'" in project.sluice("init", "my demo")
    folder = project.folder / "my demo"
    assert "is ready to run" in project.check(config=folder / "config.yaml")
    assert (folder / "config.schema.json").read_text() == project.sluice("schema")

    (folder / "config.yaml").unlink()
    (folder / "rewards.py").write_text("mine")
    assert "exists, so nothing was written" in project.sluice("init", folder, status=2)
    assert (folder / "rewards.py").read_text() == "mine"
    assert not (folder / "config.yaml").exists()
    assert "Not a directory" in project.sluice("init", "data.jsonl/demo", status=2)


def test_every_command_has_help_with_an_example(project):
    commands = re.findall(r"^  ([a-z]+)  ", project.sluice("--help"), re.MULTILINE)
    assert len(commands) == 19
    for command in commands:
        assert f"Example: sluice {command}" in project.sluice(command, "--help")


def test_doctor_reports_each_part_and_gives_remedies(project):
    report = project.sluice("doctor")
    for part in (
        "Sluice",
        "CPU",
        "LibTorch +2.11",
        "CUDA",
        "NCCL",
        "GPU",
        "Python +3",
        "transformers 5",
    ):
        assert re.search(part, report)

    bare = project.folder / "bare"
    bare.write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    bare.chmod(0o755)
    for variable, value, remedy in [
        ("SLUICE_PYTHON", "/no/python", "Set SLUICE_PYTHON to one with the packages of"),
        ("SLUICE_PYTHON", str(bare), f"Run: {bare} -m pip install -r "),
        ("SLUICE_PYTHON", "/bin/false", "a Python of 3.11 or newer"),
        ("SLUICE_RUNS", str(bare / "runs"), "Set SLUICE_RUNS"),
    ]:
        assert remedy in project.sluice(
            "doctor", status=1, env=project.environment | {variable: value}
        )


@pytest.fixture
def validator(project):
    schema = json.loads(project.sluice("schema"))
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def test_the_schema_has_every_key_and_takes_what_sluice_takes(project, validator):
    for key in re.findall(r"^\| `(\S+)`", project.sluice("keys"), re.MULTILINE):
        entry = validator.schema
        for part in key.split("."):
            entry = entry["properties"][part]
        assert entry["description"]
        assert entry.keys() & {"type", "enum", "anyOf"}, key
    project.run_quickstart("train.steps=1")
    for file in [*ROOT.glob("configs/**/*.yaml"), project.trial / "config.yaml"]:
        validator.validate(yaml.safe_load(file.read_text()))
    validator.validate({"train.lr": 0.1, "rollout": None, "task": {"chat": False}, "trial": 7})


@pytest.mark.parametrize(
    "text",
    [
        "train: {learning_rte: 1}",
        "train: {lr: 2}",
        "train.lr: fast",
        "train: {algorithm: grop}",
        "checkpoint: {every: 10 minutes}",
        "task: {reward: [{function: f, wieght: 1}]}",
        "cluster: {node_types: {small: {cpu: 4}}}",
    ],
)
def test_the_schema_refuses_what_sluice_refuses(validator, text):
    assert not validator.is_valid(yaml.safe_load(text))


def test_the_starters_reward_compares_numbers():
    correct = runpy.run_path(ROOT / "configs" / "starter" / "rewards.py")["correct"]
    completions = ["57 + 73 = 130.", "130", "-130", "It is -2.50", "no"]
    assert correct(completions, [130, 130.0, 130, "-2.5", 0]) == [1, 1, 0, 1, 0]

"""Configs as people write them."""

import json
import subprocess

import pytest

from harness import BIN, QUICKSTART, ROOT

CLEAN = f"""\
experiment: e
model: {{path: "{QUICKSTART.with_name("quickstart-model")}", init: random}}
task:
  builtin: reverse
sampling:
  max_new_tokens: 3
train:
  steps: 70
"""


@pytest.fixture
def check(project):
    def run(text, *overrides, status=0):
        project.config.write_bytes(text if isinstance(text, bytes) else text.encode())
        return project.check(*overrides, status=status)

    return run


@pytest.mark.parametrize("config", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda p: p.name)
def test_every_shipped_config_loads(project, config):
    overrides = []
    if config.stem.startswith("gsm8k"):  # Its model and data are too large to fetch here.
        project.write_rows([{"question": "What is 1 + 1?", "answer": "1 + 1 = 2\n#### 2"}])
        overrides = ["model.path=HuggingFaceTB/SmolLM2-135M-Instruct", "task.data=data.jsonl"]
        overrides.append("task.eval_data=data.jsonl")
    assert "is ready to run" in project.check(*overrides, config=config)


def test_the_reference_page_is_what_the_options_declare():
    table = subprocess.check_output([BIN / "sluice", "keys"], text=True)
    assert table in (ROOT / "docs" / "config.md").read_text(), "paste in `sluice keys`"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.rstrip(),
        f"# A comment\n---\n{CLEAN}\n\n...\n",
        CLEAN.replace("70", '"70"'),
        CLEAN.replace("70", "7e1  # seventy"),
        CLEAN.replace("train:\n  steps", "train.steps"),
        CLEAN + "rollout:\n  # count: 2\n",
    ],
)
def test_a_config_as_people_save_it_reads_the_same(check, text):
    assert check(text) == check(CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            CLEAN + "  learning_rte: 1",
            ":9: unknown key 'train.learning_rte'. Did you mean 'train.lr'?",
        ),
        (CLEAN + "trian:\n  lr: 1", ":10: unknown key 'trian.lr'. Did you mean 'train.lr'?"),
        (CLEAN + "  group_size: 4", "Did you mean 'sampling.group_size'?"),
        (CLEAN + "  steps: 71", "config.yaml:9: train.steps is set already, at"),
        (CLEAN + "  lr:", "config.yaml:9: train.lr: it has no value"),
        (CLEAN + "  lr: 0,001", "expected a number from 0 to 1, not '0,001'"),
        (CLEAN + "  lr: .nan", "expected a number"),
        (CLEAN + "\tlr: 1", "config.yaml:9: not valid YAML"),
        (CLEAN + "---\nseed: 2", "one YAML document"),
        (CLEAN + "rollout: 2", "rollout is a section"),
        ((CLEAN + "trial: café").encode("latin-1"), "trial: the text is not UTF-8"),
        (CLEAN + "task.reward: &a [*a]", "over 1000 parts"),
        (CLEAN + "seed: " + "[" * 100_000, "not valid YAML"),
        (CLEAN + "#" * (1 << 20), "over the limit of 1 MiB"),
        (CLEAN.replace("  max_new_tokens: 3\n", ""), "sampling.max_new_tokens is required"),
        ("", "is empty"),
        ("just words", "'key: value' lines"),
    ],
    ids=lambda value: repr(value[-30:]),
)
def test_a_bad_file_names_the_place_and_the_cause(check, text, message):
    assert message in check(text, status=2)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.learning_rte=1", "override 'train.learning_rte=1': unknown key"),
        ("learning_rte=1", "Did you mean 'train.lr'?"),
        ("train.steps", "expected key=value"),
        ("train.steps=1.5", "expected a whole number"),
        ("train.epochs=1", "just one of train.steps and train.epochs"),
        ("sampling.group_size=1", "GRPO compares a prompt's samples"),
        ("sampling.temperature=0", "training needs samples that differ"),
        ("sampling.min_p=0.1", "sampling.min_p is not supported"),
        ("sampling.max_new_tokens=62", "100 of 100 prompts are over 2 tokens"),
        ("sampling.max_new_tokens=1e6", "over the limit of 4194304"),
        ("generation.cache_tokens=16", "the longest prompt and one completion need 32"),
        ("generation.routing=random", "one of least_tokens, least_requests, round_robin"),
        ("task.reward_timeout=30", "in ms, s, m or h"),
        ("task.data=data.jsonl", "task.builtin has its own prompts"),
        ("learner.resources={CPU: 1}", "Set learner.cpus instead"),
        ("rollout.resources={GPU: 1}", "Set rollout.gpus instead"),
        ("rollout.resources={a b: 1}", "is no name"),
        ("rollout.resources={a: 0.00001}", "the least amount is 0.0001"),
        ("generation.memory=16", "such as 500MB or 16GiB"),
        ("cluster.listen=a:99999", "expected HOST:PORT"),
        ("cluster.discovery=redis://:secret@localhost", "SLUICE_REDIS_PASSWORD"),
        ("cluster.node_types={a: {cpu: 1}}", "Did you mean 'cpus'?"),
        ("cluster.node_types={a: {cpus: 1, min: 3, max: 2}}", "a.min is above a.max"),
        ("cluster.node_types.a.cpus=4", "is one setting"),
        ("cluster.slurm_options=[-p, gpu]", "--name=value"),
        ("learner.gpus=1", "learner.gpus asks for a GPU, but there is none"),
        ("generation.gpus=0.5", "generation.gpus asks for a GPU, but there is none"),
        ("learner.gpus=2", "To use more GPUs, raise `learner.count`"),
        ("generation.transport=nccl", "nccl needs the learner and the servers on GPUs"),
        ("trial=../elsewhere", "trial: use up to 100 letters"),
    ],
)
def test_a_bad_override_names_the_cause(check, override, message):
    assert message in check(CLEAN, override, status=2)


def test_paths_start_at_the_config_or_for_an_override_at_the_current_folder(project):
    elsewhere = project.folder / "elsewhere"
    elsewhere.mkdir()
    config = project.config.rename(elsewhere / "config.yaml")
    assert f"no file {elsewhere}/data.jsonl" in project.check(config=config, status=2)
    overrides = ["task.data=data.jsonl", "task.reward=rewards.py:reward"]
    assert "16 prompts" in project.check(*overrides, config=config)


def test_a_missing_config_or_command_is_bad_input(project):
    assert "cannot open absent.yaml" in project.run(config="absent.yaml", status=2)
    assert subprocess.run([BIN / "sluice"], capture_output=True).returncode == 2


def test_dots_after_a_link_lead_to_the_trial_that_was_written_there(project):
    (project.folder / "disk" / "work").mkdir(parents=True)
    (project.folder / "linked").symlink_to("disk/work")
    project.run_quickstart("train.steps=1")  # This one lies where the path would lead as text.
    project.environment["SLUICE_RUNS"] = "linked/../runs"
    project.run_quickstart("train.steps=2")
    assert project.status()["version"] == 2
    assert [trial["version"] for trial in json.loads(project.sluice("list", "--json"))] == [2]
    start = ["model.path=linked/../runs/e/t/checkpoints/step-2", "model.init=pretrained"]
    assert "step 2 of e/t" in project.run_quickstart("trial=next", "train.steps=1", *start)

    # A link that comes after the dots is kept, and so a trial on another disk keeps its name.
    trial = project.folder / "disk/runs/e/t"
    trial.symlink_to(trial.rename(project.folder / "moved"))
    assert "e/t" in project.sluice("list", "e")
    assert "step 2 of e/t" in project.run_quickstart(
        "trial=last", "train.steps=1", start[1], "model.path=e/t"
    )

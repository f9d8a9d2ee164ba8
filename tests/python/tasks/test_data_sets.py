"""Folders and hub ids, which the worker reads with `datasets`."""

import json
import sys

import datasets
import pytest

from harness import ROOT
from hub_server import serve_dataset

CARD = """---
configs:
- config_name: main
  data_files:
  - {split: train, path: main/train-*}
  - {split: test, path: main/test-*}
---
"""


def sums(start, count):
    numbers = range(start, start + count)
    rows = [{"question": f"{i} + 1?", "answer": f"Add one.\n#### {i + 1}"} for i in numbers]
    return datasets.Dataset.from_list(rows)


SPLITS = datasets.DatasetDict(train=sums(0, 6), test=sums(100, 3))


@pytest.fixture
def project(project):
    project.environment |= {
        "HF_HOME": str(project.folder / "hub cache"),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        "HF_ENDPOINT": "http://127.0.0.1:1",
    }
    return project


def train_on_gsm8k(project, *overrides):
    """With the shipped config, and a reward that shows what it was given."""
    project.write_reward("""
        import json
        def reward(completions, answer, **_):
            print(json.dumps(answer[0]), file=open("answers.jsonl", "a"))
            return [len(str(c)) for c in completions]
    """)
    small = ["train.epochs=1", "train.groups_per_step=3", "sampling.max_new_tokens=4"]
    names = ["experiment=e", "trial=t", f"model.path={project.model}"]
    reward = "task.reward=[final_number, rewards.py:reward]"
    project.run(*names, *small, reward, *overrides, config=ROOT / "configs" / "gsm8k.yaml")
    project.check_history(6)
    assert project.column("eval", "step") == [0, 2]
    seen = set(map(json.loads, (project.folder / "answers.jsonl").read_text().splitlines()))
    assert seen == {*SPLITS["train"]["answer"], *SPLITS["test"]["answer"]}


@pytest.mark.parametrize("form", ["jsonl", "csv", "parquet", "saved"])
def test_a_folder_trains_and_its_test_split_is_held_out(project, form):
    folder = project.folder / "sums"
    if form == "saved":
        SPLITS.save_to_disk(folder)
    else:
        for name, split in SPLITS.items():
            getattr(split, f"to_{form.removesuffix('l')}")(folder / f"{name}.{form}")
    if form == "jsonl":  # The wheel's worker has torch beside it, and the checkout's has none.
        project.environment["SLUICE_PYTHON"] = sys.executable
    train_on_gsm8k(project, "task.data=sums", "task.eval_data=sums", "task.data_config=null")


def test_the_gsm8k_config_trains_from_its_hub_id(project):
    folder = project.folder / "repository"
    for name, split in SPLITS.items():
        split.to_parquet(folder / "main" / f"{name}-00000-of-00001.parquet")
    (folder / "README.md").write_text(CARD)
    with serve_dataset("openai/gsm8k", folder) as project.environment["HF_ENDPOINT"]:
        train_on_gsm8k(project)
        assert "cannot load openai/other" in project.check("task.data=openai/other", status=2)

"""Data files and prompts."""

import asyncio
import json
import threading

import datasets
import pyarrow.parquet
import pytest

import tiny
from sluice_worker import task
from sluice_worker.chat.prompts import Prompts
from sluice_worker.data import sources, table
from sluice_worker.errors import UserError

ROWS = [
    {"prompt": 'Café, "naïve"\nand more', "answer": 7, "code": "007"},
    {"prompt": "12", "answer": -3, "code": "NA"},
]
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
CSV = 'prompt,answer,code\n"Café, ""naïve""\nand more",7,007\n12,-3,NA\n'
TASK = {
    "prompt_field": "prompt",
    "data_config": None,
    "data_split": "train",
    "eval_data": None,
    "eval_split": "test",
    "chat": "auto",
    "system_prompt": None,
    "chat_template_kwargs": {},
}
MESSAGES = [{"role": "user", "content": "hi"}]


def read(path, content=None):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return sources.read_tables(TASK | {"data": str(path)})[0]


def encode(prompt, tokenizer, **task):
    rows = table.Table("data", [{"prompt": prompt}], [1])
    task = TASK | {"environment": None, "tools": []} | task
    return Prompts(rows, tokenizer, task, []).encode([0])[0]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("d.jsonl", JSONL),
        ("d.JSONL", JSONL.encode("utf-8-sig")),
        ("d.jsonl", "\r\n" + JSONL.replace("\n", "\r\n\r\n").rstrip()),
        ("d.json", JSONL),
        ("d.json", json.dumps(ROWS, indent=2)),
        ("d.jsonl", json.dumps(ROWS)),
        ("d.csv", CSV),
        ("d.csv", CSV.replace("\n", "\r\n").encode("utf-8-sig")),
        ("d.csv", "\n" + CSV + ",,\n\n"),
        ("d.csv", 'prompt; answer; code\n"Café, ""naïve""\nand more";7;007\n12;-3;NA'),
        ("d.csv", ',prompt,answer,code\n0,"Café, ""naïve""\nand more",7,007\n1,12,-3,NA\n'),
        ("d.csv", "My prompts\n" + CSV),
        ("d.csv", "Sums, week 1,,\n,labels,\n" + CSV),
        ("d.csv", 'sep=|\nprompt|answer|code\n"Café, ""naïve""\nand more"|7|007\n12|-3|NA'),
        ("d.tsv", 'prompt\tanswer\tcode\n"Café, ""naïve""\nand more"\t7\t007\n12\t-3\tNA\n'),
    ],
    ids=range(15),
)
def test_a_file_as_people_save_it_gives_the_same_rows(tmp_path, name, content):
    assert read(tmp_path / name, content).rows == ROWS


def test_parquet_and_data_sets_give_the_same_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    (tmp_path / "repository").mkdir()
    parquet = tmp_path / "repository" / "train.parquet"
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), parquet)
    datasets.DatasetDict(train=datasets.Dataset.from_list(ROWS)).save_to_disk(tmp_path / "saved")
    for path in (parquet, parquet.parent, tmp_path / "saved"):
        assert read(path).rows == ROWS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("d.jsonl", JSONL.encode("utf-16"), "is not UTF-8"),
        ("d.csv", CSV.encode("cp1252"), "is not UTF-8"),
        ("d.jsonl", JSONL + '"text"', r"row 2 \(line 3\) is 'text', not an object"),
        ("d.json", '[\n{"prompt": "a"},\n]', "line 3, column 1 is not valid JSON"),
        ("d.jsonl", "[" * 100_000, "cannot read"),
        ("d.csv", CSV + "a, b,1,x\n", r"row 2 \(line 5\) has 4 cells"),
        ("d.csv", CSV + '"a,1,x\n', "Check its quotes"),
        ("d.csv", CSV + CSV, "repeats the header"),
        ("d.csv", "prompt,prompt\na,b\n", "'prompt' twice"),
        ("d.csv", "prompt,answer\n", "has no rows"),
        ("d.parquet", "not parquet", "cannot read"),
        ("d.xlsx", "PK", "must end in"),
    ],
    ids=range(12),
)
def test_a_file_that_cannot_be_read_names_the_cause(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path / name, content)


def test_a_file_past_a_limit_is_refused(tmp_path, monkeypatch):
    with (tmp_path / "d.jsonl").open("w") as file:
        file.truncate(table.MAX_BYTES + 1)
    with pytest.raises(UserError, match="limit of 2 GiB"):
        read(tmp_path / "d.jsonl")
    monkeypatch.setattr(table, "MAX_ROWS", 1)
    with pytest.raises(UserError, match="limit of 1 rows"):
        read(tmp_path / "d.jsonl", JSONL)


@pytest.mark.parametrize(
    ("content", "parts"),
    [
        ("", ["has no rows"]),
        (JSONL + '{"prompt": "a",', ["row 2 (line 3, column 16) is not valid JSON"]),
        (JSONL + '{"prompt": null}', ["row 2 (line 3): 'prompt' is missing or null", "'code'"]),
        ('{"question": "a", "answer": 1}', ["row 0", "no column 'prompt'", "'question', 'answer'"]),
        (JSONL + '{"prompt": "a"}', ["row 2 (line 3): 'answer' is missing", "task.answer_field"]),
        (JSONL + '{"prompt": "a", "answer": "six"}', ["row 2", "is not one plain number"]),
        (JSONL + '{"prompt": "a", "answer": "1/42"}', ["row 2", "is not one plain number"]),
        (
            JSONL + json.dumps(ROWS[0] | {"prompt": "x" * 300}),
            ["row 2 has 318", "long_prompts=skip"],
        ),
    ],
    ids=["empty", "broken", "null", "no column", "no answer", "no number", "fraction", "too long"],
)
def test_bad_data_exits_2_with_file_row_and_columns(project, content, parts):
    path = project.folder / "data.jsonl"
    path.write_text(content)
    output = project.run("task.reward=final_number", status=2)
    assert all(part in output for part in [str(path), *parts]), output
    assert not project.trial.exists()


@pytest.mark.parametrize("adds_start", [True, False])
def test_ids_equal_those_of_transformers_and_never_start_twice(adds_start):
    tokenizer = tiny.tokenizer(adds_start=adds_start)

    def chat(messages, **variables):
        options = {"add_generation_prompt": True, "return_dict": False, **variables}
        ids = tokenizer.apply_chat_template(messages, **options)
        assert ids.count(tiny.START) == 1
        return ids

    assert encode(MESSAGES, tokenizer) == encode("hi", tokenizer) == chat(MESSAGES)
    system = [{"role": "system", "content": "be brief"}, *MESSAGES]
    assert encode("hi", tokenizer, system_prompt="be brief") == chat(system)
    assert encode(system, tokenizer, system_prompt="be long") == chat(system)
    for word, value in (("True", True), ("false", False), ("no", False)):
        variables = {"chat_template_kwargs": {"think": word}}
        assert encode("hi", tokenizer, **variables) == chat(MESSAGES, think=value)

    plain = tokenizer("hi").input_ids
    assert encode("hi", tokenizer, chat="false") == plain
    assert encode("hi", tiny.tokenizer(adds_start=adds_start, template=None)) == plain
    assert encode("<s>hi", tokenizer, chat="false") == [tiny.START, *plain[-2:]]


@pytest.mark.parametrize(
    ("prompt", "task", "message"),
    [
        (5, {}, "is 5, but must be text"),
        ("  ", {}, "but must be text"),
        ([{"from": "human", "value": "hi"}], {}, "a role and text as content"),
        (str(MESSAGES), {}, "chat messages as text"),
        ("<s>user: hi", {}, "starts with a special token"),
        (MESSAGES, {"chat": "false"}, "task.chat is false"),
        ("hi", {"chat_template_kwargs": {"thimk": "no"}}, "no chat template in use has 'thimk'"),
        ("a\ud800", {}, "surrogate"),
        ("x" * 4_000_001, {}, "limit of 4,000,000 characters"),
    ],
    ids=range(9),
)
def test_a_prompt_that_would_be_misread_is_refused(prompt, task, message):
    with pytest.raises(UserError, match=message):
        encode(prompt, tiny.tokenizer(), **task)


def test_messages_need_a_template():
    with pytest.raises(UserError, match="the model has none"):
        encode(MESSAGES, tiny.tokenizer(template=None))


def test_a_tokenizer_that_never_loads_meets_a_deadline(monkeypatch, tmp_path):
    released = threading.Event()
    monkeypatch.setattr(task, "load_tokenizer", lambda _: released.wait())
    loop = asyncio.new_event_loop()
    with pytest.raises(UserError, match=r"not loaded within 0.01s \(deadlines.startup\)"):
        loop.run_until_complete(task.tokenizer_within(0.01, tmp_path))
    released.set()
    loop.close()

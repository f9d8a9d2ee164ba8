"""A row reaches the template and the reward as it was written, whatever holds it."""

import gzip
import json
import random
import shutil

import datasets
import pyarrow.parquet
import pytest

import tiny
from seeing import REWARD, ROW_BY_ROW, prompts_asked, rows_seen

LEAVES = ["Lyon", "", 'a "b"\n', "é", "2020-01-01", "NA", 0, -12, 2**40, 0.5, -1e-3, True, None]
EIGHT = [{"prompt": f"say {i}", "answer": i} for i in range(8)]
CLEAN = "prompt,answer\n" + "".join(f"say {i},{i}\n" for i in range(8))


@pytest.fixture
def project(project):
    project.environment |= {"HF_HOME": str(project.folder / "cache"), "HF_HUB_OFFLINE": "1"}
    project.write_reward(REWARD)
    project.write_rows(EIGHT)
    return project


def random_value(rng, depth=3):
    kind = rng.randrange(3) if depth else 0
    if kind == 0:
        return rng.choice(LEAVES)
    parts = [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return parts if kind == 1 else {rng.choice("abcd"): part for part in parts}


def random_row(rng):
    messages = [{"role": "user", "content": "hi", "name": "me"}, {"role": "user", "content": "?"}]
    return {
        "prompt": rng.sample(messages, rng.randint(1, 2)),
        "answer": random_value(rng),
        "info": {"count": rng.randrange(9), "parts": [random_value(rng), random_value(rng)]},
        "date": "2020-01-01",
        "chat_template_kwargs": {"shown": [random_value(rng)]},
    }


@pytest.mark.parametrize("seed", range(2))
def test_random_nested_rows_are_the_same_from_every_format(project, seed):
    rng = random.Random(seed)
    rows = [random_row(rng) for _ in range(12)]
    tokenizer = tiny.tokenizer(template="{{ messages | tojson }}{{ shown | tojson }}")
    for part in (tiny.model(max_position_embeddings=1024), tokenizer):
        part.save_pretrained(project.folder / "m")
    project.write_rows(rows)
    (project.folder / "data.json").write_text(json.dumps(rows, indent=1))
    mixed, text = datasets.Json(), datasets.Value("string")
    features = {
        "prompt": datasets.List(mixed),
        "answer": mixed,
        "info": {"count": datasets.Value("int64"), "parts": datasets.List(mixed)},
        "date": text,
        "chat_template_kwargs": mixed,
    }
    dataset = datasets.Dataset.from_list(rows, datasets.Features(features))
    dataset.to_parquet(project.folder / "data.parquet")
    dataset.save_to_disk(project.folder / "saved")
    for suffix in ("jsonl", "parquet"):
        (folder := project.folder / suffix).mkdir()
        shutil.copy(project.folder / f"data.{suffix}", folder / f"train.{suffix}")

    for source in ("data.jsonl", "data.json", "data.parquet", "saved", "jsonl", "parquet"):
        project.run(f"task.data={source}", "model.path=m", *ROW_BY_ROW)
        assert json.dumps(rows_seen(project)) == json.dumps(rows), source
        for asked, row in zip(prompts_asked(project), rows, strict=True):
            messages, end = json.JSONDecoder().raw_decode(asked)
            assert messages == row["prompt"], source
            assert json.loads(asked[end:]) == row["chat_template_kwargs"]["shown"], source
        shutil.rmtree(project.trial)


def test_the_nulls_with_which_arrow_pads_dicts_do_not_reach_the_template(project):
    rows = [
        {"prompt": [{"role": "user", "content": "a"}], "tools": [{"name": "f", "of": {key: 1}}]}
        for key in "xy"
    ]
    rows[0]["prompt"][0]["name"] = "me"
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), project.folder / "d.parquet")
    tokenizer = tiny.tokenizer(template="{{ messages[0] | length }}{{ tools | tojson }}")
    for part in (tiny.model(), tokenizer):
        part.save_pretrained(project.folder / "m")
    project.run("task.data=d.parquet", "model.path=m", *ROW_BY_ROW)
    assert prompts_asked(project) == [
        f"{len(r['prompt'][0])}{json.dumps(r['tools'])}" for r in rows
    ]


@pytest.mark.parametrize("source", ["data.jsonl", "saved", "both", "folder"])
def test_slices_of_one_source_are_trained_and_held_out(project, source):
    dataset = datasets.Dataset.from_list(EIGHT)
    dataset.save_to_disk(project.folder / "saved")
    datasets.DatasetDict(train=dataset).save_to_disk(project.folder / "both")
    dataset.to_csv(project.folder / "folder" / "train.csv")
    sources = [f"task.data={source}", f"task.eval_data={source}"]
    splits = ["task.data_split=train[:2]+train[2:6]", "task.eval_split=train[75%:]"]
    output = project.run(*sources, *splits, *ROW_BY_ROW)
    assert prompts_asked(project) == [f"<s>user: say {i}\nassistant:" for i in range(6)]
    assert project.column("eval", "prompts") == [2, 2]
    assert sorted(row["answer"] for row in rows_seen(project)) == [*range(6), 6, 6, 7, 7]
    assert "also trained" not in output
    assert "task.eval_split" in project.check(*sources, "task.eval_split=validation", status=2)
    if source == "data.jsonl":
        for command in (["eval", "e/t"], ["resume", "e/t", "train.steps=9"]):
            assert "eval_split" in project.sluice(*command, "task.eval_split=trian[6:]", status=2)
        assert "6 of 8 held-out rows" in project.sluice("eval", "e/t", "task.eval_split=test")


def test_a_split_without_rows_is_refused_and_shared_rows_are_named(project):
    assert "no rows in train[9:]" in project.check("task.data_split=train[9:]", status=2)
    assert "has no split 'test'" in project.check("task.data_split=test", status=2)
    splits = ["task.data_split=train[:6]", "task.eval_split=train[4:]"]
    output = project.check("task.eval_data=data.jsonl", *splits)
    assert "2 of 4 held-out rows are also trained on" in output
    assert "row 0, 1 of" in output


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("prompt,answer", "Prompt,Answer"),
        "Sums for week 1,\n" + CLEAN,
        "Input,Label\n" + CLEAN,
        "sep=;\r\n" + CLEAN.replace(",", ";"),
    ],
    ids=["capitals", "title", "header above", "sep"],
)
def test_a_spreadsheet_gives_the_clean_files_rows(project, content):
    (project.folder / "d.csv").write_text(content)
    project.run("task.data=d.csv", "task.reward=[exact, rewards.py:reward]", *ROW_BY_ROW)
    assert [{key: row[key] for key in EIGHT[0]} for row in rows_seen(project)] == EIGHT


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            CLEAN.replace(",5", ",5 apples"),
            "row 5 (line 7): 'answer' is '5 apples' among 7 numbers",
        ),
        (CLEAN.replace("answer\n", "answer\ntext,number\n"), "if it is a second header row"),
        (CLEAN.replace("answer\n", "label\n,answer\n"), "If it is a second header row"),
        ("Prompt,Answer\n" + CLEAN, "row 0 (line 2) repeats the header"),
        (CLEAN + "Total,28\n", "row 8 (line 10) begins with 'Total'"),
        (CLEAN.replace("say 3,", "Subtotal (3 rows),"), "row 3 (line 5) begins with 'Subtotal"),
        (CLEAN.replace(",5", ",N/A").replace(",6", ",-"), "'answer' is 'N/A' among 6 numbers"),
    ],
    ids=[
        "dirty cell",
        "header below",
        "merged header",
        "header twice",
        "total",
        "subtotal",
        "gaps",
    ],
)
def test_a_spreadsheets_mistake_is_named(project, content, message):
    (project.folder / "d.csv").write_text(content)
    project.write_reward("def reward(completions, answer, **_): return answer")
    assert message in project.run("task.data=d.csv", status=2)


def test_a_fraction_among_numbers_and_the_word_sum_are_no_mistakes(project):
    for content in (CLEAN.replace(",5", ",1/2"), "prompt,answer\ndog,Hund\nsum,Summe\n"):
        (project.folder / "d.csv").write_text(content)
        assert "ready to run" in project.check("task.data=d.csv")


def test_a_folder_of_compressed_files_keeps_its_values(project):
    (project.folder / "f").mkdir()
    for name in ("train", "test"):
        (project.folder / "f" / f"{name}.csv.gz").write_bytes(
            gzip.compress(b"prompt,answer\na,007\n")
        )
    project.run("task.data=f", "task.data_split=all", *ROW_BY_ROW)
    assert rows_seen(project) == [{"prompt": "a", "answer": "007"}] * 2


def test_a_map_is_a_dict(project):
    maps = pyarrow.array([[("k", 1)]], pyarrow.map_(pyarrow.string(), pyarrow.int64()))
    pyarrow.parquet.write_table(
        pyarrow.table({"prompt": ["a"], "m": maps}), project.folder / "d.parquet"
    )
    project.run("task.data=d.parquet", *ROW_BY_ROW)
    assert rows_seen(project) == [{"prompt": "a", "m": {"k": 1}}]


@pytest.mark.parametrize("stays_a_dictionary", [False, True])
def test_a_parquet_file_is_measured_as_it_will_be_in_memory(project, stays_a_dictionary):
    repeated = pyarrow.DictionaryArray.from_arrays([0] * 5000, ["x" * (1 << 20)])
    file = project.folder / "d.parquet"
    pyarrow.parquet.write_table(
        pyarrow.table({"prompt": repeated}),
        file,
        store_schema=stays_a_dictionary,
        dictionary_pagesize_limit=1 << 22,
    )
    assert "over the limit of 2 GiB" in project.check("task.data=d.parquet", status=2)


@pytest.mark.parametrize(("name", "line"), [("d.jsonl", "{ not read }\n"), ("d.csv", "prompt\n")])
def test_too_many_rows_are_refused_before_any_is_looked_at(project, name, line):
    (project.folder / name).write_text(line * 5_000_002)
    assert "over the limit of 5,000,000 rows" in project.check(f"task.data={name}", status=2)

"""Reads task.data and task.eval_data into rows."""

import csv
import hashlib
import itertools
import json
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from .errors import UserError, brief

MAX_BYTES = 2 << 30
MAX_ROWS = 5_000_000
JSON_SUFFIXES = {".jsonl", ".ndjson", ".json"}
CSV_SUFFIXES = {".csv", ".tsv"}

Row = dict[str, Any]
Located = tuple[int | None, Any]  # A row, after its line if the format has lines.


@dataclass
class Table:
    source: str
    rows: list[Row]
    lines: list[int | None]
    columns: list[str]

    def place(self, index: int) -> str:
        line = self.lines[index]
        return f"{self.source}: row {index} ({f'line {line}' if line else 'counting from 0'})"

    def columns_found(self) -> str:
        return f"The columns found are: {', '.join(map(repr, self.columns))[:500]}"

    def row(self, index: int) -> Row:
        """With None in the columns that only other rows have."""
        return dict.fromkeys(self.columns) | self.rows[index]

    def fingerprint(self) -> str:
        """Of the values alone, so that a file that is moved or saved again is the same data."""
        digest = hashlib.sha256()
        for start in range(0, len(self.rows), 1024):
            rows = self.rows[start : start + 1024]
            digest.update(json.dumps(rows, sort_keys=True, default=stable_text).encode())
        return digest.hexdigest()[:32]


def stable_text(value: object) -> str:
    """An object such as an image prints with its address, which differs between processes."""
    return re.sub(r" at 0x[0-9a-fA-F]+", "", str(value))


def read_table(task: dict[str, Any], *, held_out: bool = False) -> Table:
    key, split_key = ("eval_data", "eval_split") if held_out else ("data", "data_split")
    source = task[key]
    path = Path(source)
    is_file_name = path.suffix.lower() in {*JSON_SUFFIXES, *CSV_SUFFIXES, ".parquet"}
    if path.is_file():
        located = read_file(path, task["prompt_field"])
    elif path.is_dir() or not (path.is_absolute() or is_file_name):
        located = read_dataset(task, key, split_key)
    else:
        raise UserError(
            f"task.{key}: there is no file {source}. A relative path starts at the config's folder,"
            " or at the current one in an override"
        )

    table = Table(source, [], [], [])
    for line, row in located:
        table.rows.append(row)
        table.lines.append(line)
        check_size(source, rows=len(table.rows))
        if not isinstance(row, dict):
            place = table.place(len(table.rows) - 1)
            raise UserError(f"{place} is {row!r:.60}, not an object with named columns")
    if not table.rows:
        raise UserError(f"{source} has no rows")
    table.columns = list(dict.fromkeys(itertools.chain.from_iterable(table.rows)))
    return table


def check_size(source: object, *, rows: int = 0, size: int = 0) -> None:
    if rows > MAX_ROWS:
        raise UserError(f"{source} is over the limit of {MAX_ROWS:,} rows")
    if size > MAX_BYTES:
        raise UserError(f"{source} is over the limit of {MAX_BYTES >> 30} GiB")


def read_file(path: Path, prompt_field: str) -> Iterator[Located]:
    check_size(path, size=path.stat().st_size)
    suffix = path.suffix.lower()
    try:
        if suffix == ".parquet":
            yield from read_parquet(path)
        elif suffix in JSON_SUFFIXES:
            with path.open(encoding="utf-8-sig") as file:
                yield from read_json(path, file)
        elif suffix in CSV_SUFFIXES:
            with path.open(encoding="utf-8-sig") as file:
                yield from read_csv(path, file, prompt_field)
        else:
            raise UserError(f"{path}: the name must end in .jsonl, .json, .csv, .tsv or .parquet")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 ({error.reason}). Save it as UTF-8") from None
    except (OSError, ValueError, RecursionError) as error:
        raise UserError(f"cannot read {path}: {brief(error)}") from None


def read_json(path: Path, file: TextIO) -> Iterator[Located]:
    """One list, or an object a line. Either is found under both names."""
    lines = ((number, line) for number, line in enumerate(file, 1) if line.strip())
    for row, (number, line) in enumerate(lines):
        is_list = row == 0 and line.lstrip().startswith("[")
        try:
            value = json.loads(line + file.read() if is_list else line.rstrip())
        except json.JSONDecodeError as error:
            at = f"line {number + error.lineno - 1}, column {error.colno}"
            raise UserError(
                f"{path}: {at if is_list else f'row {row} ({at})'} is not valid JSON: {error.msg}."
                " The file must be UTF-8, with one object on each line or one list of objects"
            ) from None
        yield from ((None, item) for item in value) if is_list else [(number, value)]


def read_csv(path: Path, file: TextIO, prompt_field: str) -> Iterator[Located]:
    csv.field_size_limit(MAX_BYTES - 1)
    first_line = next((line for line in file if line.strip()), "")
    file.seek(0)
    delimiter = "\t" if path.suffix.lower() == ".tsv" else max(",;\t", key=first_line.count)
    reader = csv.reader(file, delimiter=delimiter, strict=True)
    try:
        records = [(reader.line_num, cells) for cells in reader if "".join(cells).strip()]
    except csv.Error as error:
        raise UserError(f"{path}: line {reader.line_num}: {error}. Check its quotes") from None
    if not records:
        return
    names = [name.strip() for name in records.pop(0)[1]]
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise UserError(f"{path}: the header has the column {repeated[0]!r} twice")
    for row, (line, cells) in enumerate(records):
        if len(cells) != len(names):
            raise UserError(
                f"{path}: row {row} (line {line}) has {len(cells)} cells, but the header has"
                f" {len(names)}: {', '.join(map(repr, names)):.500}. The header must come first,"
                f" and a cell with {delimiter!r} in it needs quotes"
            )
        if [cell.strip() for cell in cells] == names:
            raise UserError(f"{path}: row {row} (line {line}) repeats the header")
    columns = {
        name: cells if name == prompt_field else typed(cells)
        for name, cells in zip(names, zip(*(cells for _, cells in records), strict=True))  # noqa: B905
        if name
    }
    for row, (line, _) in enumerate(records):
        yield line, {name: cells[row] for name, cells in columns.items()}


def typed(cells: Iterable[str]) -> list[Any]:
    """Numbers if the whole column is, and nothing is lost by it: "007" and "1.50" stay text."""
    texts = [cell or None for cell in cells]
    try:
        values = [text and json.loads(text) for text in texts]
    except ValueError:
        return texts
    pairs = ((value, text) for value, text in zip(values, texts, strict=True) if text)
    exact = all(type(value) in (int, float) and str(value) == text.strip() for value, text in pairs)
    return values if exact else texts


def read_parquet(path: Path) -> Iterator[Located]:
    from pyarrow import parquet  # Slow to import, and only some runs need it.

    file = parquet.ParquetFile(path)
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    check_size(path, rows=file.metadata.num_rows, size=sum(g.total_byte_size for g in groups))
    for batch in file.iter_batches():
        yield from ((None, row) for row in batch.to_pylist())


def read_dataset(task: dict[str, Any], key: str, split_key: str) -> Iterator[Located]:
    import datasets  # Slow to import, and only some runs need it.

    if not sys.stderr.isatty():
        datasets.disable_progress_bars()
    source, config, split = task[key], task["data_config"], task[split_key]
    try:
        if any(Path(source, mark).exists() for mark in ("state.json", "dataset_dict.json")):
            saved = datasets.load_from_disk(source)
            dataset = saved[split] if isinstance(saved, dict) else saved
        else:
            dataset = datasets.load_dataset(source, config, split=split)
    except Exception as error:
        raise UserError(
            f"task.{key}: cannot load {source} as a data set (see task.data_config and"
            f" task.{split_key}): {brief(error)}"
        ) from None
    check_size(source, rows=dataset.num_rows, size=dataset.data.nbytes)
    return ((None, row) for row in dataset.to_list())

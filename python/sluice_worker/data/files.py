"""Reads one file of rows, in any of the formats that Sluice takes."""

import gzip
import json
import zlib
from pathlib import Path
from typing import Any, TextIO

from ..errors import UserError, brief
from .arrow_values import rows_of, size_of
from .csv_files import read_csv
from .table import MAX_BYTES, Table, check_size

JSON_SUFFIXES = {".jsonl", ".ndjson", ".json"}
CSV_SUFFIXES = {".csv", ".tsv"}
SUFFIXES = {*JSON_SUFFIXES, *CSV_SUFFIXES, ".parquet"}


def format_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def open_text(path: Path) -> TextIO:
    if path.suffix.lower() != ".gz":
        return path.open(encoding="utf-8-sig")
    with gzip.open(path) as file:
        check_size(path, size=file.seek(MAX_BYTES + 1))  # The seek stops at the end of the file.
    return gzip.open(path, "rt", encoding="utf-8-sig")


def read_file(path: Path, prompt_field: str, *, decodes_json: bool = True) -> Table:
    check_size(path, size=path.stat().st_size)
    suffix = format_of(path)
    if suffix not in SUFFIXES:
        raise UserError(f"{path}: the name must end in .jsonl, .json, .csv, .tsv or .parquet")
    try:
        if suffix == ".parquet":
            return read_parquet(path, decodes_json=decodes_json)
        with open_text(path) as file:
            is_json = suffix in JSON_SUFFIXES
            return read_json(path, file) if is_json else read_csv(path, file, prompt_field)
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 ({error.reason}). Save it as UTF-8") from None
    except (OSError, EOFError, zlib.error, ValueError, RecursionError, MemoryError) as error:
        raise UserError(f"cannot read {path}: {brief(error)}") from None


def read_json(path: Path, file: TextIO) -> Table:
    """Reads one JSON list, or one object on each line, whatever the file's suffix."""
    is_list = next((line for line in file if line.strip()), "").lstrip().startswith("[")
    file.seek(0)
    table = Table(str(path), [], [])

    def parse(text: str, first_line: int) -> Any:
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            at = f"line {first_line + error.lineno - 1}, column {error.colno}"
            raise UserError(
                f"{path}: {at if is_list else f'row {len(table.rows)} ({at})'} is not valid JSON:"
                f" {error.msg}. The file must be UTF-8, with one object on each line or one list"
                " of objects"
            ) from None

    if is_list:
        table.rows = parse(file.read(), 1)
        table.lines = [None] * len(table.rows)
        check_size(path, rows=len(table.rows))
    else:
        check_size(path, rows=sum(not line.isspace() for line in file))  # Parsing is far slower.
        file.seek(0)
        for number, line in enumerate(file, 1):
            if line.strip():
                table.rows.append(parse(line.rstrip(), number))
                table.lines.append(number)
    for index, row in enumerate(table.rows):
        if not isinstance(row, dict):
            raise UserError(
                f"{table.place(index)} is {row!r:.60}, not an object with named columns"
            )
    return table


def read_parquet(path: Path, *, decodes_json: bool) -> Table:
    from pyarrow import parquet  # This import is slow, and only some runs need it.

    file = parquet.ParquetFile(path)
    sizes = [file.metadata.row_group(i).total_byte_size for i in range(file.num_row_groups)]
    check_size(path, rows=file.metadata.num_rows, size=sum(sizes))
    # A value that repeats is stored once, so the real size shows only as the rows are read. No row
    # is much larger than its row group, which bounds how many may be read at once.
    rows_at_once = min(max(MAX_BYTES // 8 // max([1, *sizes]), 32), 4096)
    size = 0
    for batch in file.iter_batches(rows_at_once):
        size += size_of(batch)
        check_size(path, size=size)
    read = rows_of if decodes_json else lambda batch: batch.to_pylist()
    rows = [row for batch in file.iter_batches(rows_at_once) for row in read(batch)]
    types = {column.name: column.type for column in file.schema_arrow}
    return Table(str(path), rows, [None] * len(rows), arrow_types=types)

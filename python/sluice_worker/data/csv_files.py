"""Reads CSV and TSV files as people and spreadsheets save them."""

import csv
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

from ..errors import UserError
from .table import MAX_BYTES, MAX_ROWS, Table, check_size

MOST_LINES_ABOVE_HEADER = 20
SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\s*')  # Excel reads this line, so other programs write it.
NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
MATHEMATICS = re.compile(r"\d\s*/\s*\d|[\\^]")
NO_VALUE = re.compile(r"\s*(#\S+|n/?a|nan|null|none|-+|\?+)\s*", re.IGNORECASE)
TOTAL = re.compile(r"\s*(grand |sub-?)?totals?\s*(\(.*\))?\s*:?\s*", re.IGNORECASE)
SUMMARY = re.compile(rf"{TOTAL.pattern}|\s*(sum|average|mean|count)\s*:?\s*", re.IGNORECASE)


def read_csv(path: Path, file: TextIO, prompt_field: str) -> Table:
    csv.field_size_limit(MAX_BYTES - 1)
    skipped, delimiter = find_header(path, file, prompt_field)

    def read_records() -> Iterator[tuple[int, list[str]]]:
        file.seek(0)
        reader = csv.reader(itertools.islice(file, skipped, None), delimiter=delimiter, strict=True)
        try:
            yield from ((skipped + reader.line_num, row) for row in reader if "".join(row).strip())
        except csv.Error as error:
            line = skipped + reader.line_num
            raise UserError(f"{path}: line {line}: {error}. Check its quotes") from None

    # The records are counted first, since keeping them is far slower.
    check_size(path, rows=sum(1 for _ in itertools.islice(read_records(), 1, MAX_ROWS + 2)))
    records = list(read_records())
    if len(records) < 2:
        return Table(str(path), [], [])
    names = [name.strip() for name in records.pop(0)[1]]
    table = Table(str(path), [], [line for line, _ in records])
    check_shape(table, names, [cells for _, cells in records], delimiter)
    table.aliases = {name.lower(): name for name in names if name.lower() not in names}
    prompts = table.aliases.get(prompt_field, prompt_field)
    texts = dict(zip(names, zip(*(cells for _, cells in records), strict=True), strict=True))
    texts.pop("", None)  # pandas writes its index as a column without a name.
    columns = {name: cells if name == prompts else typed(cells) for name, cells in texts.items()}
    table.rows = [{name: cells[i] for name, cells in columns.items()} for i in range(len(records))]
    table.warnings = list(warnings_about(table, texts, prompts))
    return table


def find_header(path: Path, file: TextIO, prompt_field: str) -> tuple[int, str]:
    """Returns the number of lines above the header, and the delimiter."""
    lines = list(itertools.islice(file, MOST_LINES_ABOVE_HEADER + 1))
    declared = SEPARATOR_LINE.fullmatch(lines[0]) if lines else None
    edge = f"[,;\t{re.escape(declared[1]) if declared else ''}]"
    has_prompts = re.compile(rf'(^|{edge}) *"? *{re.escape(prompt_field)} *"? *({edge}|$)', re.I)
    filled = [i for i, line in enumerate(lines) if line.strip() and not (declared and i == 0)]
    if not filled:
        return bool(declared), "\t" if ".tsv" in path.name.lower() else ","
    header = next((i for i in filled if has_prompts.search(lines[i])), filled[0])
    if declared:
        return header, declared[1]
    return header, "\t" if ".tsv" in path.name.lower() else max(",;\t", key=lines[header].count)


def check_shape(table: Table, names: list[str], rows: list[list[str]], delimiter: str) -> None:
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise UserError(f"{table.source}: the header has the column {repeated[0]!r} twice")
    lower_names = [name.lower() for name in names]
    for index, cells in enumerate(rows):
        if len(cells) != len(names):
            raise UserError(
                f"{table.place(index)} has {len(cells)} cells, but the header has {len(names)}:"
                f" {', '.join(map(repr, names)):.500}. The header must name task.prompt_field,"
                f" and a cell with {delimiter!r} in it needs quotes"
            )
        if [cell.strip().lower() for cell in cells] == lower_names:
            raise UserError(f"{table.place(index)} repeats the header")


def warnings_about(table: Table, texts: dict[str, tuple[str, ...]], prompts: str) -> Iterator[str]:
    """Warns of summary rows, a second header row, and stray text in a column of numbers."""
    for index, row in enumerate(zip(*texts.values(), strict=True)):
        label = next((cell for cell in row if cell.strip()), "")
        is_label = (SUMMARY if index == len(table.rows) - 1 else TOTAL).fullmatch(label)
        if index > 0 and is_label and any(map(NUMBER.fullmatch, row)):
            yield (
                f"{table.place(index)} begins with {label!r}, as a spreadsheet's summary does."
                " Remove it. If it is a real row, save the file as JSONL"
            )
    if prompts in texts and not texts[prompts][0].strip():
        yield f"{table.place(0)} has no {prompts!r}. If it is a second header row, remove it"
    for name, cells in texts.items():
        filled = [i for i, cell in enumerate(cells) if cell.strip()]
        words = [i for i in filled if not NUMBER.fullmatch(cells[i])]
        numbers = len(filled) - len(words)
        is_stray = len(words) <= max(1, numbers // 50) or all(
            NO_VALUE.fullmatch(cells[i]) for i in words
        )
        # A fraction or a piece of LaTeX is a plausible answer, so it is not reported.
        words = [
            i for i in words if NO_VALUE.fullmatch(cells[i]) or not MATHEMATICS.search(cells[i])
        ]
        if name != prompts and numbers >= 2 and words and is_stray:
            yield (
                f"{table.place(words[0])}: {name!r} is {cells[words[0]]!r:.60} among {numbers}"
                " numbers, which would make them all text. Mend the cell"
                f"{', or remove the row if it is a second header row' if words == [0] else ''}."
                " If the column is text, save the file as JSONL"
            )


def typed(cells: Iterable[str]) -> list[Any]:
    """Converts a column to numbers if that loses nothing, so "007" and "1.50" stay text."""
    texts = [cell or None for cell in cells]
    try:
        values = [text and json.loads(text) for text in texts]
    except ValueError:
        return texts
    pairs = ((value, text) for value, text in zip(values, texts, strict=True) if text)
    exact = all(type(value) in (int, float) and str(value) == text.strip() for value, text in pairs)
    return values if exact else texts

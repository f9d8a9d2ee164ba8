"""Several data sets as one table, whose rows are numbered through all of them."""

import bisect
import hashlib
import itertools
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from .table import Row, Table, check_size

RENAMED = ("prompt_field", "completion_field")


@dataclass
class Part:
    """One data set. Its `task` has its own reward and columns in place of the config's."""

    table: Table
    task: dict[str, Any]
    name: str = ""
    weight: float | None = None


class Mix(Table):
    """Each data set's prompts and completions also go by the names that the task has for them."""

    def __init__(self, key: str, parts: list[Part], task: dict[str, Any]) -> None:
        rows = [row for part in parts for row in part.table.rows]
        warnings = [warning for part in parts for warning in part.table.warnings]
        super().__init__(key, rows, [], warnings=warnings)
        check_size(key, rows=len(rows))
        self.parts = parts
        self.firsts = [0, *itertools.accumulate(len(part.table.rows) for part in parts)][:-1]
        self.names = [{task[each]: part.task[each] for each in RENAMED} for part in parts]

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for part in self.parts for name in part.table.columns))

    def locate(self, index: int) -> tuple[int, int]:
        """Returns the number of the row's data set, and the row's number there."""
        number = bisect.bisect(self.firsts, index) - 1
        return number, index - self.firsts[number]

    def place(self, index: int) -> str:
        number, own = self.locate(index)
        return self.parts[number].table.place(own)

    def row(self, index: int) -> Row:
        number, own = self.locate(index)
        row = self.parts[number].table.row(own)
        return row | {name: row[its] for name, its in self.names[number].items() if its in row}

    def cell(self, index: int, column: str) -> Any:
        number, own = self.locate(index)
        return self.parts[number].table.cell(own, self.names[number].get(column, column))

    def fingerprint(self) -> str:
        """The weights count too, since they decide the order of the rows."""
        facts = [
            [part.name, part.weight, part.table.fingerprint(), names]
            for part, names in zip(self.parts, self.names, strict=True)
        ]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]

    def shares(self) -> list[dict[str, Any]]:
        """Returns what rollout/prompt_order.h needs. Without weights, each row weighs the same."""
        return [
            {"name": part.name, "first": first, "rows": rows, "weight": float(part.weight or rows)}
            for part, first in zip(self.parts, self.firsts, strict=True)
            for rows in [len(part.table.rows)]
        ]


def parts_of(table: Table, task: dict[str, Any]) -> list[Part]:
    return table.parts if isinstance(table, Mix) else [Part(table, task)]


def scored_parts(tables: list[Table], task: dict[str, Any]) -> list[Part]:
    """`tables` are the training rows and any held-out rows. SFT scores only the latter."""
    scored = tables[1:] if task["has_examples"] else tables
    return [part for table in scored for part in parts_of(table, task)]


def common_columns(parts: list[Part], task: dict[str, Any]) -> list[str]:
    """Returns the columns that every row has, including those that a Mix adds."""
    first, *others = (
        [
            *part.table.columns,
            *(task[key] for key in RENAMED if part.task[key] in part.table.columns),
        ]
        for part in parts
    )
    return [name for name in dict.fromkeys(first) if all(name in each for each in others)]


def first_rows(table: Table) -> list[int]:
    """Returns the first row of each data set."""
    return table.firsts if isinstance(table, Mix) else [0]


def file_of(table: Table, index: int) -> str:
    """Returns the name, without its folder, of the source that has the row."""
    own = table.parts[table.locate(index)[0]].table if isinstance(table, Mix) else table
    return Path(own.source).name

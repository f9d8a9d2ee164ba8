"""The rows of task.data or task.eval_data, as plain Python values."""

import hashlib
import itertools
import json
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ..errors import UserError
from .arrow_values import without_padding

MAX_BYTES = 2 << 30
MAX_ROWS = 5_000_000

Row = dict[str, Any]


@dataclass
class Table:
    source: str
    rows: list[Row]
    lines: list[int | None]  # The line number of each row, if the format has lines.
    # Further names of columns, such as "answer" for a spreadsheet's "Answer".
    aliases: dict[str, str] = field(default_factory=dict)
    # Each column's type, if Arrow held the rows.
    arrow_types: dict[str, Any] = field(default_factory=dict)
    # Suspected mistakes in the file. They keep a trial from starting, but not from resuming.
    warnings: list[str] = field(default_factory=list)
    # The fingerprint that a trial knows these rows by, if it differs from the computed one.
    stored_fingerprint: str = ""

    @cached_property
    def columns(self) -> list[str]:
        return [*dict.fromkeys(itertools.chain.from_iterable(self.rows)), *self.aliases]

    def part(self, rows: range) -> "Table":
        chosen = slice(rows.start, rows.stop)
        return replace(self, rows=self.rows[chosen], lines=self.lines[chosen])

    def place(self, index: int) -> str:
        """Says where a row is in its source, for an error message."""
        line = self.lines[index]
        return f"{self.source}: row {index} ({f'line {line}' if line else 'counting from 0'})"

    def columns_found(self) -> str:
        return f"The columns found are: {', '.join(map(repr, self.columns))[:500]}"

    def row(self, index: int) -> Row:
        """Returns a row, with None in the columns that only other rows have."""
        row = self.rows[index]
        aliased = {alias: row.get(name) for alias, name in self.aliases.items()}
        return dict.fromkeys(self.columns) | aliased | row

    def cell(self, index: int, column: str) -> Any:
        """Returns a cell without the null fields that Arrow adds to give dicts the same keys."""
        row = self.rows[index]
        value = row.get(column, row.get(self.aliases.get(column, column)))
        kind = self.arrow_types.get(column)
        return value if kind is None else without_padding(value, kind)

    def fingerprint(self) -> str:
        """Hashes the values alone, so that a file that is moved or saved again is the same data."""
        if self.stored_fingerprint:
            return self.stored_fingerprint
        digest = hashlib.sha256()
        for start in range(0, len(self.rows), 1024):
            rows = self.rows[start : start + 1024]
            digest.update(json.dumps(rows, sort_keys=True, default=stable_text).encode())
        return digest.hexdigest()[:32]


def stable_text(value: object) -> str:
    """Returns str(value) without memory addresses, which differ between processes."""
    return re.sub(r" at 0x[0-9a-fA-F]+", "", str(value))


def check_size(source: object, *, rows: int = 0, size: int = 0) -> None:
    if rows > MAX_ROWS:
        raise UserError(f"{source} is over the limit of {MAX_ROWS:,} rows")
    if size > MAX_BYTES:
        raise UserError(f"{source} is over the limit of {MAX_BYTES >> 30} GiB")

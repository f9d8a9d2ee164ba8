"""Turns what Arrow holds back into the values that were written."""

import json
from collections.abc import Callable
from typing import Any


def rows_of(batch: Any) -> list[dict[str, Any]]:
    """Returns the rows, and decodes the JSON text in which `datasets` stores mixed types."""
    rows: list[dict[str, Any]] = batch.to_pylist(maps_as_pydicts="lossy")
    for column in filter(lambda each: "arrow.json" in str(each.type), batch.schema):
        for row in rows:
            row[column.name] = decoded(row[column.name], column.type)
    return rows


def size_of(batch: Any) -> int:
    """Returns a batch's bytes as rows, where each row has its own copy of a dictionary value."""
    columns = (
        each.dictionary_decode() if hasattr(each, "indices") else each for each in batch.columns
    )
    return sum(column.nbytes for column in columns)


def decoded(value: Any, kind: Any) -> Any:
    if getattr(kind, "extension_name", None) == "arrow.json" and value is not None:
        return json.loads(value)
    return with_parts_changed(value, kind, decoded)


def without_padding(value: Any, kind: Any) -> Any:
    """Drops the null fields that Arrow adds to give all of a column's dicts the same keys."""
    value = with_parts_changed(value, kind, without_padding)
    if isinstance(value, dict) and hasattr(kind, "fields"):
        return {key: part for key, part in value.items() if part is not None}
    return value


def with_parts_changed(value: Any, kind: Any, change: Callable[[Any, Any], Any]) -> Any:
    """Applies `change` to each field of a struct or each item of a list, with its type."""
    if isinstance(value, dict) and hasattr(kind, "fields"):
        types = {field.name: field.type for field in kind.fields}
        return {key: change(part, types.get(key)) for key, part in value.items()}
    if isinstance(value, list) and hasattr(kind, "value_type"):
        return [change(item, kind.value_type) for item in value]
    return value

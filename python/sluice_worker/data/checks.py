"""Checks a task's rows before a launch for mistakes that would spoil the results."""

from collections.abc import Iterator
from typing import Any

from ..errors import UserError
from .sources import read_tables
from .table import Table

HELD_OUT_KEYS = ("eval_data", "eval_split")


def check_tables(tables: list[Table], request: dict[str, Any]) -> Iterator[str]:
    """Yields warnings about the training table and any held-out table, which come in that order.

    A suspected mistake is an error in new data, but only a warning in data that the trial has
    already used, so that it cannot block a resume.
    """
    task, stored = request["config"]["task"], request["stored_settings"]
    # `stored` holds the settings of the trial's earlier launch, and is empty for a new trial.
    is_known = [bool(stored), all(stored.get(f"task.{key}") == task[key] for key in HELD_OUT_KEYS)]
    # A launch that only evaluates skips the first table, since it trains on nothing.
    for table, known in list(zip(tables, is_known, strict=False))[request["evaluates_only"] :]:
        if table.warnings and not known:
            raise UserError(table.warnings[0])
        yield from dict.fromkeys(table.warnings)
    if len(tables) == 1:
        return
    trained = tables[0]
    if request["evaluates_only"]:  # The training rows may be unavailable.
        if stored.get("task.data") != task["eval_data"]:
            return
        trained = read_tables(task | {"data_split": stored["task.data_split"], "eval_data": None})[
            0
        ]
    yield from overlap(trained, tables[1], task["prompt_field"])


def overlap(trained: Table, held_out: Table, prompt_field: str) -> Iterator[str]:
    """Warns of held-out rows that are also trained on.

    If prompts repeat often, all common columns are compared, since rows with one prompt may differ
    for the environment or the reward.
    """
    prompts = {repr(trained.cell(i, prompt_field)) for i in range(len(trained.rows))}
    columns = [prompt_field]
    if len(prompts) * 2 <= len(trained.rows) or "None" in prompts:
        columns = [name for name in trained.columns if name in held_out.columns]

    def keys(table: Table) -> Iterator[str]:
        return (repr([table.cell(i, name) for name in columns]) for i in range(len(table.rows)))

    seen = set(keys(trained))
    if shared := [str(index) for index, key in enumerate(keys(held_out)) if key in seen]:
        yield (
            f"task.eval_data: {len(shared)} of {len(held_out.rows)} held-out rows are also"
            f" trained on, so their scores will flatter the model: row {', '.join(shared[:10])}"
            f"{', ...' if len(shared) > 10 else ''} of {held_out.source}"
        )

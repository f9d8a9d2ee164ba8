"""Chooses the text and the rows on which `sluice check` tries the rewards, and shows the scores."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .data.mix import Mix, file_of, first_rows
from .data.table import Table
from .errors import UserError
from .scoring import Scores
from .shown import shown_answer
from .task import max_new_tokens

DUMMY_COMPLETION = "42"


@dataclass
class Notes:
    """The lines that the launcher prints, whether or not the checks pass."""

    warnings: list[str] = field(default_factory=list)
    scores: list[str] = field(default_factory=list)


def tried_completion(request: dict[str, Any]) -> str:
    return DUMMY_COMPLETION if request["completion"] is None else str(request["completion"])


def is_chosen(request: dict[str, Any]) -> bool:
    """Returns whether the user has named the completion or the row."""
    return request["completion"] is not None or request["row"] is not None


def tried_rows(request: dict[str, Any], tables: list[Table]) -> Iterator[tuple[bool, int]]:
    """Yields whether each row is held out, and its index. SFT scores only held-out rows."""
    if not request["try_reward"]:
        return
    scored = list(enumerate(tables))[request["config"]["task"]["has_examples"] :]
    for held_out, table in scored[:1] if is_chosen(request) else scored:
        if (row := request["row"]) is not None and row >= len(table.rows):
            raise UserError(f"--row {row}: {table.source} has rows 0 to {len(table.rows) - 1}")
        for index in first_rows(table) if row is None else [row]:
            yield bool(held_out), index


def why_never_sampled(
    text: str, tokens: int, config: dict[str, Any], *, held_out: bool
) -> Iterator[str]:
    """Yields a warning for each limit that would have ended this completion earlier."""
    whole = "It is scored whole here"
    if tokens > (limit := max_new_tokens(config, held_out=held_out)):
        yield f"the completion has {tokens} tokens, and a sample is cut off at {limit}. {whole}"
    for stop in config["sampling"]["stop"]:
        if stop in text[:-1]:
            yield f"a sample would end at its first {stop!r} (sampling.stop). {whole}"


def name_of_row(table: Table, index: int) -> str:
    own = table.locate(index)[1] if isinstance(table, Mix) else index
    return f"row {own} of {file_of(table, index)}"


def score_lines(scores: Scores, context: str, prompt: Any, *, in_full: bool) -> list[str]:
    """Returns the total of the group's first sample, and `in_full` whatever explains it."""
    details = scores.details[0]
    cells = {"prompt": prompt} if prompt else {}
    cells |= {"answer": details["answer"]} if "answer" in details else {}
    cells |= {f"rewards/{name}": part for name, part in details.get("rewards", {}).items()}
    cells |= {f"extra/{name}": value for name, value in details.get("extra", {}).items()}
    width = max(map(len, cells), default=0)
    parts = [
        f"        {name:{width}}  {json.dumps(shown_answer(value), ensure_ascii=False)}"
        for name, value in cells.items()
    ]
    return [f"reward  {scores.rewards[0]} {context}", *(parts if in_full else [])]

"""Gives each data set the Scoring of its rewards. Data sets that are scored alike share one."""

import bisect
import contextlib
import json
import math
from collections.abc import AsyncIterator
from typing import Any

from .call_limits import CallLimits
from .data.mix import Part, common_columns, first_rows, parts_of, scored_parts
from .data.table import Table
from .errors import UserError
from .scoring import Scoring, all_rewards


def way_of_scoring(part: Part) -> str:
    return json.dumps([part.task["reward"], part.task["answer_field"]])


class Scorings:
    def __init__(
        self, request: dict[str, Any], tables: list[Table], sources: dict[str, bytes]
    ) -> None:
        config = request["config"]
        self.firsts = list(map(first_rows, tables))
        self.parts = [parts_of(table, config["task"]) for table in tables]
        alike: dict[str, list[Part]] = {}
        for part in scored_parts(tables, config["task"]):
            alike.setdefault(way_of_scoring(part), []).append(part)
        share = {"memory_bytes": request.get("memory_bytes", math.inf) / max(1, len(alike))}
        self.limits = CallLimits(request, all_rewards(config["task"]))
        self.scorings = {
            way: Scoring(
                request | share | {"config": config | {"task": parts[0].task}},
                common_columns(parts, config["task"]),
                len(tables[0].rows),
                sources,
                self.limits,
            )
            for way, parts in alike.items()
        }
        names = dict.fromkeys(name for each in self.scorings.values() for name in each.parts)
        if (pass_by := config["eval"]["pass_by"]) and pass_by not in names:
            raise UserError(f"eval.pass_by: expected one of {', '.join(names)}, not {pass_by!r}")

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Raises UserError if the user's code cannot be loaded."""
        async with contextlib.AsyncExitStack() as pools:
            for scoring in self.scorings.values():
                if scoring.names or scoring.filter:
                    await pools.enter_async_context(scoring.pool)
            yield

    def of(self, row: int, *, held_out: bool) -> Scoring:
        part = self.parts[held_out][bisect.bisect(self.firsts[held_out], row) - 1]
        return self.scorings[way_of_scoring(part)]

    def imported_files(self) -> list[str]:
        pools = (scoring.pool for scoring in self.scorings.values())
        return [file for pool in pools for file in pool.loaded.get("files", [])]

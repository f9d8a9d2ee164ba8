"""Assembles a task's prompts, scoring and episodes, alike for the pre-run checks and the run."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .chat.prompts import Prompts, has_turns
from .data.table import Table
from .deadlines import within
from .episodes import Episodes
from .errors import UserError
from .model_files import load_tokenizer, stop_template_clock
from .scoring import Scoring


@dataclass
class Task:
    # The training prompts, then any held-out prompts. They are ready once transformers has been
    # imported.
    prompts: asyncio.Task[list[Prompts]]
    scoring: Scoring
    episodes: Episodes | None


async def tokenizer_within(seconds: float, model: Path) -> Any:
    try:
        return (await within(seconds, asyncio.to_thread(load_tokenizer, model)))[0]
    except TimeoutError:
        raise UserError(
            f"the tokenizer was not loaded within {seconds:g}s (deadlines.startup)"
        ) from None


def common_columns(tables: list[Table]) -> list[str]:
    return [name for name in tables[0].columns if name in tables[-1].columns]


@contextlib.asynccontextmanager
async def open_task(
    request: dict[str, Any], tables: list[Table], model: Path, sources: dict[str, bytes]
) -> AsyncIterator[Task]:
    """Raises UserError if the user's code cannot be loaded."""
    task = request["config"]["task"]
    tokenizer = asyncio.create_task(tokenizer_within(request["startup_seconds"], model))
    async with contextlib.AsyncExitStack() as pools:
        episodes = None
        if has_turns(task):
            episodes = Episodes(request, sources)
            await pools.enter_async_context(episodes.pool)
        tools = episodes.pool.loaded["schemas"] if episodes else []

        async def read_prompts() -> list[Prompts]:
            loaded_tokenizer = await tokenizer
            stop_template_clock(request["started"])
            return [Prompts(table, loaded_tokenizer, task, tools) for table in tables]

        scoring = Scoring(request, common_columns(tables), len(tables[0].rows), sources)
        await pools.enter_async_context(scoring.pool)
        yield Task(asyncio.create_task(read_prompts()), scoring, episodes)

"""Assembles a task's prompts, scoring and episodes, alike for the pre-run checks and the run."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .chat.examples import Examples
from .chat.prompts import Prompts, has_turns
from .data.table import Table
from .deadlines import within
from .episodes import Episodes
from .errors import UserError
from .model_files import load_tokenizer, stop_template_clock
from .scorings import Scorings


@dataclass
class Task:
    # The training prompts, then any held-out prompts. They are ready once transformers has been
    # imported.
    prompts: asyncio.Task[list[Prompts]]
    scorings: Scorings
    episodes: Episodes | None


async def tokenizer_within(seconds: float, model: Path) -> Any:
    try:
        return (await within(seconds, asyncio.to_thread(load_tokenizer, model)))[0]
    except TimeoutError:
        raise UserError(
            f"the tokenizer was not loaded within {seconds:g}s (deadlines.startup)"
        ) from None


def max_new_tokens(config: dict[str, Any], *, held_out: bool) -> int:
    own = config["eval"]["max_new_tokens"]
    return int(own if held_out and own != "auto" else config["sampling"]["max_new_tokens"])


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
            kind = Examples if task["has_examples"] else Prompts
            return [kind(table, loaded_tokenizer, task, tools) for table in tables]

        scorings = Scorings(request, tables, sources)
        await pools.enter_async_context(scorings.running())
        yield Task(asyncio.create_task(read_prompts()), scorings, episodes)

"""Assembles a task that has an agent, alike for the pre-run checks and the run."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..completions import sample_of
from ..data.mix import common_columns, scored_parts
from ..data.table import Table
from ..model_files import stop_template_clock
from ..scoring import Scores
from ..scorings import Scorings
from ..task import tokenizer_within
from .agent import Agent
from .episode import AgentEpisode
from .template import Template


@dataclass
class AgentTask:
    tables: list[Table]  # The training rows, then any held-out rows.
    template: Template
    agent: Agent
    scorings: Scorings

    async def score(
        self, index: int, group: list[AgentEpisode], step: int, *, held_out: bool
    ) -> Scores:
        """A row need not have a prompt. Rewards then get the messages of the agent's first call."""
        row, scoring = self.tables[held_out].row(index), self.scorings.of(index, held_out=held_out)
        records = [each.record for each in group]
        samples = [
            sample_of(each, "\n".join(m["content"] for m in each.messages)) for each in records
        ]
        asked = next((each.first_messages for each in group if each.first_messages), "")
        prompt = row.get(scoring.task["prompt_field"]) or asked
        return await scoring.score(
            scoring.group_of(row, prompt, samples, step), records, held_out=held_out
        )


@contextlib.asynccontextmanager
async def open_agent_task(
    request: dict[str, Any],
    tables: list[Table],
    model: Path,
    sources: dict[str, bytes],
    end_tokens: Collection[int] = (),
) -> AsyncIterator[AgentTask]:
    """Raises UserError if the user's code cannot be loaded."""
    loading = asyncio.create_task(tokenizer_within(request["startup_seconds"], model))
    task = request["config"]["task"]
    agent = Agent(request, common_columns(scored_parts(tables, task), task), sources)
    scorings = Scorings(request, tables, sources)
    async with agent.running(), scorings.running():
        tokenizer = await loading
        stop_template_clock(request["started"])
        template = Template(tokenizer, task, {*end_tokens, tokenizer.eos_token_id})
        yield AgentTask(tables, template, agent, scorings)

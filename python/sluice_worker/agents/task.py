"""Assembles a task that has an agent, alike for the pre-run checks and the run."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..completions import sample_of
from ..data.table import Row, Table
from ..model_files import stop_template_clock
from ..scoring import Scores, Scoring
from ..task import common_columns, tokenizer_within
from .agent import Agent
from .episode import AgentEpisode
from .template import Template


@dataclass
class AgentTask:
    tables: list[Table]  # The training rows, then any held-out rows.
    template: Template
    agent: Agent
    scoring: Scoring

    async def score(
        self, row: Row, group: list[AgentEpisode], step: int, *, held_out: bool = False
    ) -> Scores:
        """A row need not have a prompt. Rewards then get the messages of the agent's first call."""
        records = [each.record for each in group]
        samples = [
            sample_of(each, "\n".join(m["content"] for m in each.messages)) for each in records
        ]
        asked = next((each.first_messages for each in group if each.first_messages), "")
        prompt = row.get(self.scoring.task["prompt_field"]) or asked
        return await self.scoring.score(
            self.scoring.group_of(row, prompt, samples, step), records, held_out=held_out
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
    agent = Agent(request, common_columns(tables), sources)
    scoring = Scoring(request, common_columns(tables), len(tables[0].rows), sources)
    async with agent.running(), scoring.pool:
        tokenizer = await loading
        stop_template_clock(request["started"])
        template = Template(
            tokenizer, request["config"]["task"], {*end_tokens, tokenizer.eos_token_id}
        )
        yield AgentTask(tables, template, agent, scoring)

"""The checks before a launch, for a task with an agent and for `sluice serve`."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..data.table import Table
from ..errors import UserError
from ..scoring import NO_SCORE, read_sources
from ..task import tokenizer_within
from ..tried import (
    DUMMY_COMPLETION,
    Notes,
    is_chosen,
    name_of_row,
    score_lines,
    tried_completion,
    tried_rows,
)
from ..vocabulary import tokenizer_facts
from .clients import listen
from .episode import AgentEpisode
from .model import Call
from .task import AgentTask, open_agent_task
from .template import Template

ANY_LENGTH = 1 << 20  # The launcher sets the limit on prompts later, from the model's context.


class DummyModel:
    """Stands in for the model in `sluice check`, and always gives the same answer."""

    def __init__(self, template: Template, answer: str) -> None:
        self.ids = template.encode(answer)
        self.ids += [token for token in template.codec.end_tokens if token is not None][:1]
        self.warnings: set[str] = set()

    @contextlib.contextmanager
    def calling(self, call: Call, sample: int) -> Iterator[None]:
        call.tokens.set_result(self.ids[: call.max_tokens])
        yield

    def warn(self, text: str) -> None:
        self.warnings.add(text)


async def prepare_agent(
    request: dict[str, Any], tables: list[Table], folder: Path, notes: Notes
) -> dict[str, Any]:
    """Returns the inputs that depend on the kind of task. No prompt is known before the run."""
    task = request["config"]["task"]
    sources = read_sources(task)
    async with open_agent_task(request, tables, folder, sources) as parts:
        imported = [*parts.scorings.imported_files(), *parts.agent.runners.hosts.loaded["files"]]
        sources = read_sources(task, imported) | sources
        for held_out, row in tried_rows(request, tables):
            notes.warnings += await try_row(parts, row, request, notes.scores, held_out=held_out)
    rows = [[0] * len(table.rows) for table in tables]
    return template_facts(parts.template, request) | {
        "sources": sources,
        "prompt_tokens": rows[0],
        "eval_prompt_tokens": rows[1] if task["eval_data"] else [],
    }


async def prepare_serving(request: dict[str, Any], folder: Path) -> dict[str, Any]:
    with listen(request["serving"]) as listener:
        serving = request["serving"] | {"port": listener.getsockname()[1]}
    tokenizer = await tokenizer_within(request["startup_seconds"], folder)
    facts = template_facts(Template(tokenizer, request["config"]["task"], ()), request)
    return facts | {"serving": serving, "prompt_tokens": [0], "eval_prompt_tokens": [0]}


def template_facts(template: Template, request: dict[str, Any]) -> dict[str, Any]:
    frame = template.encode(template.codec.chat([]))
    return tokenizer_facts(template.tokenizer, request) | {"largest_token": max(frame)}


async def try_row(
    parts: AgentTask, index: int, request: dict[str, Any], lines: list[str], *, held_out: bool
) -> list[str]:
    """Plays an episode, and adds the scores of its copies to `lines`. Returns warnings."""
    table, config, answer = parts.tables[held_out], request["config"], tried_completion(request)
    model, row = DummyModel(parts.template, answer), table.row(index)
    given = config["task"]["max_prompt_tokens"]
    limit = given if isinstance(given, int) else ANY_LENGTH
    [episode] = await parts.agent.play_group(
        row,
        1,
        lambda sample: AgentEpisode(parts.template, model, config, limit, sample),
        lambda _: None,
    )
    context = f"with {answer!r} as every answer for {name_of_row(table, index)}"
    if error := episode.record.error:
        # An agent may well go on until it gets a better answer.
        if episode.is_at_limit and episode.turns:
            return [*model.warnings, f"task.agent: {context}, {error}"]
        raise UserError(f"task.agent: {context}, {error}")
    if answer == DUMMY_COMPLETION and episode.record.reward == float(DUMMY_COMPLETION):
        raise UserError(f"task.agent: {context}, it gave that answer as its reward")
    scores = await parts.score(
        index, [episode] * config["sampling"]["group_size"], 0, held_out=held_out
    )
    if scores.error not in ("", NO_SCORE):
        raise UserError(f"task.reward: {context}, {scores.error}")
    context += f" (calls: {episode.record.turns})"
    lines += score_lines(scores, context, episode.first_messages, in_full=is_chosen(request))
    return [*model.warnings, *([scores.error] if scores.error else [])]

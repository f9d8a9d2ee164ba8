"""Downloads and checks the model, rows and reward before a run.

The launcher (the `sluice` command) sends a request as JSON on standard input. The answer is msgpack
on standard output, with any warnings, and either an error or the "inputs": the facts that the run
needs, such as each prompt's length. actors/config/inputs.h declares those fields.
"""

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

import msgpack

from sluice_scorer import builtin

from . import model_files
from .chat.lengths import measure
from .chat.prompts import Prompts
from .chat.turn_codec import TurnCodec
from .completions import read_samples
from .data.checks import check_tables
from .data.mix import Mix, scored_parts
from .data.sources import read_tables
from .data.table import Table
from .episodes import Episode, Episodes
from .errors import UserError
from .scoring import NO_SCORE, read_sources
from .task import Task, max_new_tokens, open_task
from .tried import (
    Notes,
    is_chosen,
    name_of_row,
    score_lines,
    tried_completion,
    tried_rows,
    why_never_sampled,
)
from .vocabulary import tokenizer_facts

FEW_SAMPLES_IN_FLIGHT = 32


def main() -> None:
    request = json.load(sys.stdin.buffer)
    with os.fdopen(os.dup(1), "wb") as output:
        os.dup2(2, 1)  # Whatever libraries print must not mix with the answer.
        answer: dict[str, Any] = {}
        notes = Notes()
        try:
            answer["inputs"] = asyncio.new_event_loop().run_until_complete(prepare(request, notes))
        except UserError as error:
            answer["error"] = str(error)
        output.write(msgpack.packb(answer | vars(notes), unicode_errors="replace"))
    sys.stdout.flush()
    os._exit(0)  # A normal exit would make the launch wait for every module's teardown.


async def prepare(request: dict[str, Any], notes: Notes) -> dict[str, Any]:
    """Runs every check. The launcher downloads the weights later, once it knows that they fit."""
    model, task = request["config"]["model"], request["config"]["task"]
    tables = [] if "serving" in request else read_tables(task, request["data_fingerprint"])
    notes.warnings += check_tables(tables, request) if tables else []
    folder = model_files.fetch(request["base"] or model["path"], model_files.SMALL_FILES)
    if not model_files.has_type(folder, request["model_types"]):
        return {"model_folder": str(folder)}  # It is an adapter, or the launcher reports its fault.
    inputs: dict[str, Any] = {"model_folder": str(folder)}
    inputs |= {
        f"{kind}_fingerprint": table.fingerprint()
        for kind, table in zip(("data", "eval"), tables, strict=False)
    }
    for key, table in zip(("mix", "eval_mix"), tables, strict=False):
        inputs[key] = table.shares() if isinstance(table, Mix) else []
    if not task["agent"]:
        return inputs | await prepare_prompts(request, tables, folder, notes)
    # Only these tasks need the HTTP library, which is slow to import.
    from .agents.prepare import prepare_agent, prepare_serving

    if "serving" in request:
        return inputs | await prepare_serving(request, folder)
    check_answers(tables, task)
    return inputs | await prepare_agent(request, tables, folder, notes)


async def prepare_prompts(
    request: dict[str, Any], tables: list[Table], folder: Path, notes: Notes
) -> dict[str, Any]:
    task = request["config"]["task"]
    sources = read_sources(task)
    async with open_task(request, tables, folder, sources) as parts:
        prompts = await parts.prompts
        tokenizer = prompts[0].tokenizer
        measured = list(map(measure, prompts))
        imported = parts.episodes.pool.loaded["files"] if parts.episodes else []
        sources = read_sources(task, [*imported, *parts.scorings.imported_files()]) | sources
        check_answers(tables, task)
        if parts.episodes:
            codec = TurnCodec(tokenizer, prompts[0].template_arguments(0))
            if parts.episodes.has_step:
                codec.check("user")
            else:
                codec.check("tool", ". A task.environment can parse calls, and answer as the user")
        size = 0
        if parts.episodes and task["environment"]:
            size = await environment_bytes(parts.episodes, prompts[0], request)
        for held_out, row in tried_rows(request, tables):
            length = await try_row(parts, row, request, notes, held_out=held_out)
            measured[held_out].lengths[row] = max(length, measured[held_out].lengths[row])
        if request["try_reward"] and is_chosen(request) and not notes.scores:
            raise UserError("--completion and --row need a reward, and this config has none")
    ends = (token for each in measured for token in each.end_tokens)
    return tokenizer_facts(tokenizer, request, ends) | {
        "sources": sources,
        "prompt_tokens": measured[0].lengths,
        "eval_prompt_tokens": measured[1].lengths if task["eval_data"] else [],
        "largest_token": max(each.largest_token for each in measured),
        "prompt_ids": b"" if parts.episodes else measured[0].ids,
        "environment_bytes": size,
        "has_branching_rows": measured[0].has_branches,
    }


async def environment_bytes(episodes: Episodes, prompts: Prompts, request: dict[str, Any]) -> int:
    """Measures an environment's memory after a reset, where it usually loads what it needs.

    A reset may have side effects, so a small run without a memory limit gets no extra reset.
    """
    config = request["config"]
    groups = config["train"]["groups_per_step"] * (config["train"]["max_staleness"] + 1)
    is_small = groups * config["sampling"]["group_size"] <= FEW_SAMPLES_IN_FLIGHT
    if is_small and not request["try_reward"] and config["rollout"]["memory"] in (None, "auto"):
        return episodes.pool.memory.largest()
    episode = Episode(TurnCodec(prompts.tokenizer, {}), 1)
    await episodes.reset(episode, prompts.table.row(0))
    size = episodes.pool.memory.largest()
    await episodes.end(episode)
    return size


def check_answers(tables: list[Table], task: dict[str, Any]) -> None:
    for part in scored_parts(tables, task):
        check_answers_of(part.table, part.task)


def check_answers_of(table: Table, task: dict[str, Any]) -> None:
    """Refuses a row without a usable answer, which a built-in reward would silently score 0."""
    used = {reward["function"] for reward in task["reward"]} & builtin.REWARDS.keys()
    for index in range(len(table.rows) if used else 0):
        answer = builtin.answer_of(table.row(index), task["answer_field"])
        if type(answer) not in (str, int, float) or answer != answer:  # NaN differs from itself.
            fault = "is missing or null" if answer is None else f"is {answer!r:.60}"
        elif "final_number" in used and not builtin.is_one_number(answer):
            fault = f"is not one plain number, alone or after ####: {answer!r:.60}"
        else:
            continue
        column = task["answer_field"] or "answer"
        raise UserError(
            f"{table.place(index)}: {column!r} {fault}. {table.columns_found()}."
            f" task.answer_field names the one that {' and '.join(sorted(used))} compares with"
        )


async def try_row(
    parts: Task, index: int, request: dict[str, Any], notes: Notes, *, held_out: bool
) -> int:
    """Plays and scores a row. Returns its prompt's length, with what an environment adds to it."""
    prompts, scoring = (await parts.prompts)[held_out], parts.scorings.of(index, held_out=held_out)
    config, completion = request["config"], tried_completion(request)
    row, samples = prompts.table.row(index), config["sampling"]["group_size"]
    ids = prompts.tokenizer.encode(completion, add_special_tokens=False)
    context = f"with the completion {completion!r} for {name_of_row(prompts.table, index)}"
    if request["completion"] is not None:
        notes.warnings += why_never_sampled(completion, len(ids), config, held_out=held_out)
    episodes, observation = [], ""
    if parts.episodes:
        codec = TurnCodec(prompts.tokenizer, prompts.template_arguments(index))
        limit = max_new_tokens(config, held_out=held_out)
        episodes = [Episode(codec, limit) for _ in range(samples)]
        try:
            observation = await parts.episodes.begin(episodes, row)
        except UserError as error:
            raise UserError(f"{prompts.table.place(index)}: {error}") from None
    # The user's text is read as a sample would be, whereas the dummy must count as an answer.
    in_thought = is_chosen(request) and prompts.is_in_thought(index, observation)
    if parts.episodes:
        for episode in episodes:
            episode.in_thought = in_thought
            await parts.episodes.play(episode, ids)
            await parts.episodes.end(episode)
            if episode.error:
                raise UserError(f"task.environment: {context}, {episode.error}")
    read = read_samples(prompts, index, [ids] * samples, episodes, in_thought=in_thought)
    group = scoring.group_of(row, prompts.given(index), read, 0)
    scores = await scoring.score(group, episodes)
    if scores.error not in ("", NO_SCORE):
        raise UserError(f"task.reward: {context}, {scores.error}")
    if scoring.parts:
        notes.scores += score_lines(scores, context, group["prompt"], in_full=is_chosen(request))
    if scoring.parts and scores.error:
        notes.warnings.append(f"{NO_SCORE}; in a run, such a sample has failed")
    return len(prompts.encode([index], observation)[0])

"""Downloads and checks the model, rows and reward before a run.

The launcher (the `sluice` command) sends a request as JSON on standard input. The answer is msgpack
on standard output, with any warnings, and either an error or the "inputs": the facts that the run
needs, such as each prompt's length. actors/config/inputs.h declares those fields.
"""

import asyncio
import json
import os
import sys
from array import array
from pathlib import Path
from typing import Any

import msgpack

from sluice_scorer import builtin

from . import model_files
from .chat.prompts import Prompts
from .chat.turn_codec import TurnCodec
from .completions import read_samples
from .data.checks import check_tables
from .data.sources import read_tables
from .data.table import Table
from .episodes import Episode, Episodes
from .errors import UserError
from .scoring import DUMMY_COMPLETION, NO_SCORE, read_sources
from .task import Task, open_task

ROWS_AT_ONCE = 1024
# Up to this many prompt tokens are passed on to the run, which can then start generating before it
# has loaded a tokenizer.
MOST_IDS_KEPT = 1 << 20
FEW_SAMPLES_IN_FLIGHT = 32


def main() -> None:
    request = json.load(sys.stdin.buffer)
    with os.fdopen(os.dup(1), "wb") as output:
        os.dup2(2, 1)  # Whatever libraries print must not mix with the answer.
        answer: dict[str, Any] = {"warnings": []}
        try:
            preparing = prepare(request, answer["warnings"])
            answer["inputs"] = asyncio.new_event_loop().run_until_complete(preparing)
        except UserError as error:
            answer["error"] = str(error)
        output.write(msgpack.packb(answer, unicode_errors="replace"))
    sys.stdout.flush()
    os._exit(0)  # A normal exit would make the launch wait for every module's teardown.


async def prepare(request: dict[str, Any], warnings: list[str]) -> dict[str, Any]:
    """Runs every check. The launcher downloads the weights later, once it knows that they fit."""
    model, task = request["config"]["model"], request["config"]["task"]
    tables = [] if "serving" in request else read_tables(task, request["data_fingerprint"])
    warnings += check_tables(tables, request) if tables else []
    folder = model_files.fetch(request["base"] or model["path"], model_files.SMALL_FILES)
    if (folder / "adapter_config.json").exists() and not (folder / "config.json").exists():
        raise UserError(
            f"model.path: {model['path']} has an adapter and no model. Merge it into its base model"
            " with PEFT's merge_and_unload, or put the base model's files beside it"
        )
    if not model_files.has_type(folder, request["model_types"]):
        return {"model_folder": str(folder)}  # The launcher reports what is wrong with the model.
    inputs = {"model_folder": str(folder)}
    inputs |= {
        f"{kind}_fingerprint": table.fingerprint()
        for kind, table in zip(("data", "eval"), tables, strict=False)
    }
    if not task["agent"]:
        return inputs | await prepare_prompts(request, tables, folder)
    # Only these tasks need the HTTP library, which is slow to import.
    from .agents.prepare import prepare_agent, prepare_serving

    if "serving" in request:
        return inputs | await prepare_serving(request, folder)
    for table in tables:
        check_answers(table, task)
    return inputs | await prepare_agent(request, tables, folder, warnings)


async def prepare_prompts(
    request: dict[str, Any], tables: list[Table], folder: Path
) -> dict[str, Any]:
    task = request["config"]["task"]
    sources = read_sources(task)
    async with open_task(request, tables, folder, sources) as parts:
        prompts = await parts.prompts
        tokenizer = prompts[0].tokenizer
        lengths, largest_tokens, ids = zip(*map(measure, prompts), strict=True)
        pools = [parts.scoring.pool, *([parts.episodes.pool] if parts.episodes else [])]
        imported = [file for pool in pools for file in pool.loaded["files"]]
        sources = read_sources(task, imported) | sources
        for table in tables:
            check_answers(table, task)
        if parts.episodes:
            codec = TurnCodec(tokenizer, prompts[0].template_arguments(0))
            if parts.episodes.has_step:
                codec.check("user")
            else:
                codec.check("tool", ". A task.environment can parse it, and answer as the user")
        size = 0
        if parts.episodes and task["environment"]:
            size = await environment_bytes(parts.episodes, prompts[0], request)
        if request["try_reward"]:
            for each, counts in zip(prompts, lengths, strict=True):
                counts[0] = await try_row(parts, each, request["config"]["sampling"]["group_size"])
    return {
        "sources": sources,
        "end_tokens": [] if tokenizer.eos_token_id is None else [tokenizer.eos_token_id],
        "prompt_tokens": lengths[0],
        "eval_prompt_tokens": lengths[1] if task["eval_data"] else [],
        "largest_token": max(largest_tokens),
        "prompt_ids": b"" if parts.episodes else ids[0],
        "environment_bytes": size,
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
    episode = Episode(TurnCodec(prompts.tokenizer, {}))
    await episodes.reset(episode, prompts.table.row(0))
    size = episodes.pool.memory.largest()
    await episodes.end(episode)
    return size


def measure(prompts: Prompts) -> tuple[list[int], int, bytes]:
    """Returns each prompt's length, the largest token id, and all the ids if they are few."""
    kept = array("i")
    lengths: list[int] = []
    largest_token = 0
    rows = range(len(prompts.table.rows))
    for start in rows[::ROWS_AT_ONCE]:
        for ids in prompts.encode(rows[start : start + ROWS_AT_ONCE]):
            lengths.append(len(ids))
            largest_token = max(largest_token, max(ids))
            if len(kept) <= MOST_IDS_KEPT:
                kept.extend(ids)
    return lengths, largest_token, kept.tobytes() if len(kept) <= MOST_IDS_KEPT else b""


def check_answers(table: Table, task: dict[str, Any]) -> None:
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


async def try_row(parts: Task, prompts: Prompts, samples: int) -> int:
    """Plays and scores row 0. Returns its prompt's length, with what an environment adds to it."""
    row = prompts.table.row(0)
    ids = prompts.tokenizer.encode(DUMMY_COMPLETION, add_special_tokens=False)
    context = (
        f"with the completion {DUMMY_COMPLETION!r} for row 0 of {Path(prompts.table.source).name}"
    )
    episodes, observation = [], ""
    if parts.episodes:
        codec = TurnCodec(prompts.tokenizer, prompts.template_arguments(0))
        episodes = [Episode(codec) for _ in range(samples)]
        try:
            observation = await parts.episodes.begin(episodes, row)
        except UserError as error:
            raise UserError(f"{prompts.table.place(0)}: {error}") from None
        for episode in episodes:
            await parts.episodes.play(episode, ids)
            await parts.episodes.end(episode)
            if episode.error:
                raise UserError(f"task.environment: {context}, {episode.error}")
    read = read_samples(prompts, 0, [ids] * samples, episodes, in_thought=False)
    group = parts.scoring.group_of(row, row[prompts.field], read, 0)
    scores = await parts.scoring.score(group, episodes)
    if scores.error not in ("", NO_SCORE):
        raise UserError(f"task.reward: {context}, {scores.error}")
    print(f"reward  {scores.rewards[0]} {context}", file=sys.stderr)
    if scores.error:
        print(f"warning: {NO_SCORE}; in a run, such a sample has failed", file=sys.stderr)
    return len(prompts.encode([0], observation)[0])

"""Starts the worker, which gives its rollout actor prompts, observations and scores.

A rollout actor is the C++ process that takes each prompt through generation and scoring. The worker
is its child, and does the parts that need Python.
"""

import asyncio
import json
import os
import sys
import traceback
from pathlib import Path
from typing import Any

import msgpack

from .data.sources import read_tables
from .errors import UserError
from .link import Link
from .logs import log
from .prompt_worker import PromptWorker
from .signals import leave_signals_to_the_launcher
from .task import open_task

FATAL_STATUS = 2


async def serve(request: dict[str, Any]) -> None:
    """The modules for agents are imported late, since the HTTP library slows a launch down."""
    inputs = msgpack.unpackb(Path(request["inputs"]).read_bytes(), strict_map_key=False)
    base, sources = Path(request["base"]), inputs["sources"]
    if inputs["serving"]:
        from .agents.clients import serve_clients

        return await serve_clients(request, inputs)
    tables = read_tables(request["config"]["task"], inputs["data_fingerprint"])
    for table, kind, key in zip(tables, ("data", "eval"), ("data", "eval_data"), strict=False):
        if table.fingerprint() != inputs[f"{kind}_fingerprint"]:
            log("critical", f"task.{key}: {table.source} has changed since the trial started")
            os._exit(FATAL_STATUS)
    if request["config"]["task"]["agent"]:
        from .agents.task import open_agent_task
        from .agents.worker import AgentWorker

        async with open_agent_task(request, tables, base, sources, inputs["end_tokens"]) as parts:
            return await AgentWorker(request, inputs, parts, Link(request)).run()
    async with open_task(request, tables, base, sources) as task:
        if not inputs["prompt_ids"] or len(tables) > 1:
            # The wait is skipped if every prompt is already tokenized, so generation starts sooner.
            await task.prompts
        await PromptWorker(request, inputs, task, Link(request)).run()


def main() -> None:
    leave_signals_to_the_launcher()
    try:
        # Unlike asyncio.run, this does not wait for a thread that is stuck.
        asyncio.new_event_loop().run_until_complete(serve(json.load(sys.stdin.buffer)))
    except Exception as error:
        log("critical", str(error) if isinstance(error, UserError) else traceback.format_exc())
        os._exit(1)  # ZeroMQ would wait for unsent messages.

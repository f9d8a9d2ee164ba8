"""The worker's main loop, which gives its rollout actor prompts, observations and scores.

A rollout actor is the C++ process that takes each prompt through generation and scoring. The worker
is its child, and does the parts that need Python. actors/protocol/protocol.h defines the messages.
"""

import asyncio
import itertools
import json
import os
import sys
import time
import traceback
from array import array
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgpack
import zmq
import zmq.asyncio

from .chat.turn_codec import TurnCodec
from .completions import read_samples
from .data.sources import read_tables
from .deadlines import TICK_SECONDS
from .episodes import Episode
from .errors import UserError
from .signals import leave_signals_to_the_launcher
from .task import Task, open_task

PROTOCOL = 2
FATAL_STATUS = 2
MAX_FRAME_BYTES = 64 << 20
SAMPLES_SHOWN = 4
MAX_SHOWN_CHARACTERS = 16_000


@dataclass
class Lease:
    """The episodes of one lease (a prompt that the manager handed out) in a multi-turn task."""

    episodes: list[Episode]
    observation: str = ""


class Worker:
    """Answers one rollout actor's requests over ZeroMQ."""

    def __init__(self, request: dict[str, Any], inputs: dict[str, Any], task: Task) -> None:
        config = request["config"]
        self.task = task
        self.first_step = inputs["evaluated_step"]
        self.end_tokens = inputs["end_tokens"]
        # For a small data set, the launcher has tokenized all the training prompts, end to end.
        self.pretokenized_ids = memoryview(inputs["prompt_ids"]).cast("i")
        lengths = inputs["prompt_tokens"] if self.pretokenized_ids else []
        self.starts = [0, *itertools.accumulate(lengths)]
        # This list, like task.prompts, is indexed by `held_out`: training first, then evaluation.
        self.samples = [config["sampling"]["group_size"], config["eval"]["samples"]]
        self.leases: dict[int, Lease] = {}
        self.sender = {"name": request["name"], "start": request["start"]}
        context = zmq.asyncio.Context()
        self.inbox = context.socket(zmq.PULL)
        self.inbox.setsockopt(zmq.IPC_FILTER_UID, os.geteuid())
        self.inbox.setsockopt(zmq.MAXMSGSIZE, MAX_FRAME_BYTES)
        self.inbox.bind(request["address"])
        self.rollout = context.socket(zmq.PUSH)
        self.rollout.setsockopt(zmq.SNDHWM, 0)
        self.rollout.connect(request["rollout_address"])

    async def run(self) -> None:
        """Starts handlers in message order.

        A handler must look up its lease before it first waits, or a later message could replace or
        drop that lease.
        """
        handlers = {
            "fetch_prompt": self.fetch,
            "play_turn": self.play,
            "drop_episodes": self.drop,
            "score": self.score,
        }
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.send_heartbeats())
            while True:
                frames = await self.inbox.recv_multipart()
                try:
                    header, body = map(msgpack.unpackb, frames[:2])
                    handle = handlers[header["type"]]
                    if header["protocol"] == PROTOCOL:
                        tasks.create_task(handle(header["recovery"], body, frames[2:]))
                except (ValueError, LookupError, TypeError) as error:
                    log("warning", f"ignored a malformed message: {error!r:.200}")

    async def send_heartbeats(self) -> None:
        while True:
            await self.send("heartbeat", 0, {})
            await asyncio.sleep(TICK_SECONDS)

    async def fetch(self, recovery: int, body: dict[str, Any], _arrays: list[bytes]) -> None:
        held_out = body["held_out"]
        if self.pretokenized_ids and not held_out:
            known = self.pretokenized_ids[self.starts[body["row"]] : self.starts[body["row"] + 1]]
            return await self.send("prompt", recovery, {"lease": body["lease"]}, known)
        prompts, lease = (await self.task.prompts)[held_out], Lease([])
        try:
            if self.task.episodes:
                arguments = prompts.template_arguments(body["row"])
                codec = TurnCodec(prompts.tokenizer, arguments, self.end_tokens)
                lease.episodes = [Episode(codec) for _ in range(self.samples[held_out])]
                earlier = self.leases.get(body["lease"])
                self.leases[body["lease"]] = lease
                try:
                    lease.observation = await self.task.episodes.begin(
                        lease.episodes, prompts.table.row(body["row"])
                    )
                finally:
                    await self.end(earlier)
            for episode in lease.episodes:
                episode.in_thought = prompts.is_in_thought(body["row"], lease.observation)
            [ids], error = prompts.encode([body["row"]], lease.observation), ""
        except UserError as cause:
            ids, error = [], str(cause)
        await self.send(
            "prompt", recovery, {"lease": body["lease"], "error": error}, array("i", ids)
        )

    async def play(self, recovery: int, body: dict[str, Any], _arrays: list[bytes]) -> None:
        assert self.task.episodes
        turn = body["turn"]
        episode = self.leases[turn["request"]].episodes[turn["sample"]]
        reply = turn | {"tokens": await self.task.episodes.play(episode, turn["tokens"])}
        await self.send("turn_played", recovery, {"round": body["round"], "reply": reply})

    async def drop(self, _recovery: int, body: dict[str, Any], _arrays: list[bytes]) -> None:
        await self.end(self.leases.pop(body["lease"], None))

    async def end(self, lease: Lease | None) -> None:
        if lease and self.task.episodes:
            await asyncio.gather(*map(self.task.episodes.end, lease.episodes))

    async def score(self, recovery: int, body: dict[str, Any], arrays: list[bytes]) -> None:
        held_out = body["held_out"]
        prompts, lease = (
            (await self.task.prompts)[held_out],
            self.leases.get(body["lease"], Lease([])),
        )
        tokens = iter(memoryview(arrays[0]).cast("i"))
        ids = [list(itertools.islice(tokens, length)) for length in body["completions"]["lengths"]]
        for episode, generated in zip(lease.episodes, ids, strict=False):
            if episode.ids != generated:
                episode.error = (
                    "the server did not take a reply. Is a token of it outside the model's?"
                )
        prompt, _ = prompts.render(body["row"], lease.observation)
        in_thought = prompts.is_in_thought(body["row"], lease.observation)
        samples = read_samples(prompts, body["row"], ids, lease.episodes, in_thought=in_thought)
        step = self.first_step + body["version"]
        group = self.task.scoring.group_of(prompts.table.row(body["row"]), samples, step)
        scores = await self.task.scoring.score(group, lease.episodes, held_out=held_out)
        texts = prompts.tokenizer.batch_decode(
            ids[:SAMPLES_SHOWN], skip_special_tokens=not lease.episodes
        )
        shown = [
            {"prompt": shortened(prompt), "completion": shortened(text), "reward": reward}
            for text, reward in zip(texts, scores.rewards, strict=False)
        ]
        await self.send(
            "scored", recovery, {"lease": body["lease"], **vars(scores), "shown": shown}
        )

    async def send(self, kind: str, recovery: int, body: dict[str, Any], *arrays: Any) -> None:
        """Sends a message. An answer must carry the `recovery` number of its request.

        That number rises whenever the run returns to a checkpoint, so that answers to requests from
        before the return can be ignored.
        """
        header = {"protocol": PROTOCOL, "type": kind, "sender": self.sender, "recovery": recovery}
        packed = [msgpack.packb(part, unicode_errors="replace") for part in (header, body)]
        await self.rollout.send_multipart([*packed, *arrays], copy=False)


def shortened(text: str) -> str:
    half = MAX_SHOWN_CHARACTERS // 2
    return text if len(text) <= MAX_SHOWN_CHARACTERS else f"{text[:half]}[...]{text[-half:]}"


def log(level: str, text: str) -> None:
    """Logs in the actors' format, in which a parent process looks for the last critical line."""
    print(f"{time.strftime('%Y-%m-%d %T')} [{level}] {text}", file=sys.stderr, flush=True)


async def serve(request: dict[str, Any]) -> None:
    inputs = msgpack.unpackb(Path(request["inputs"]).read_bytes(), strict_map_key=False)
    tables = read_tables(request["config"]["task"], inputs["data_fingerprint"])
    for table, kind, key in zip(tables, ("data", "eval"), ("data", "eval_data"), strict=False):
        if table.fingerprint() != inputs[f"{kind}_fingerprint"]:
            log("critical", f"task.{key}: {table.source} has changed since the trial started")
            os._exit(FATAL_STATUS)
    async with open_task(request, tables, Path(request["base"]), inputs["sources"]) as task:
        if not inputs["prompt_ids"] or len(tables) > 1:
            # The wait is skipped if every prompt is already tokenized, so generation starts sooner.
            await task.prompts
        worker = Worker(request, inputs, task)
        log("info", f"{request['name']} has started")
        await worker.run()


def main() -> None:
    leave_signals_to_the_launcher()
    try:
        # Unlike asyncio.run, this does not wait for a thread that is stuck.
        asyncio.new_event_loop().run_until_complete(serve(json.load(sys.stdin.buffer)))
    except Exception as error:
        log("critical", str(error) if isinstance(error, UserError) else traceback.format_exc())
        os._exit(1)  # ZeroMQ would wait for unsent messages.

"""The worker's connection to its rollout actor. actors/protocol/protocol.h defines the messages."""

import asyncio
import os
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

import msgpack
import zmq
import zmq.asyncio

from .deadlines import TICK_SECONDS
from .logs import log

PROTOCOL = 2
MAX_FRAME_BYTES = 64 << 20

# A handler takes a message's recovery number, its body and its arrays.
Handler = Callable[[int, dict[str, Any], list[bytes]], Coroutine[Any, Any, None]]


class Link:
    def __init__(self, request: dict[str, Any]) -> None:
        self.sender = {"name": request["name"], "start": request["start"]}
        context = zmq.Context()
        self.inbox = zmq.asyncio.Context(shadow=context).socket(zmq.PULL)
        self.inbox.setsockopt(zmq.IPC_FILTER_UID, os.geteuid())
        self.inbox.setsockopt(zmq.MAXMSGSIZE, MAX_FRAME_BYTES)
        self.inbox.setsockopt(zmq.RCVHWM, 0)
        self.inbox.bind(request["address"])
        self.rollout = context.socket(zmq.PUSH)
        self.rollout.setsockopt(zmq.SNDHWM, 0)  # Sending then never blocks.
        self.rollout.connect(request["rollout_address"])

    async def run(
        self, handlers: Mapping[str, Handler], *beside: Coroutine[Any, Any, None]
    ) -> None:
        """Starts handlers in message order, and runs the coroutines `beside` them.

        A handler must look up its lease before it first waits, or a later message could replace or
        drop that lease.
        """
        log("info", f"{self.sender['name']} has started")
        async with asyncio.TaskGroup() as tasks:
            for work in (self.send_heartbeats(), *beside):
                tasks.create_task(work)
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
            self.send("heartbeat", 0, {})
            await asyncio.sleep(TICK_SECONDS)

    def send(self, kind: str, recovery: int, body: dict[str, Any], *arrays: Any) -> None:
        """Sends a message. An answer must carry the `recovery` number of its request.

        That number rises whenever the run returns to a checkpoint, so that answers to requests from
        before the return can be ignored.
        """
        header = {"protocol": PROTOCOL, "type": kind, "sender": self.sender, "recovery": recovery}
        packed = [msgpack.packb(part, unicode_errors="replace") for part in (header, body)]
        self.rollout.send_multipart([*packed, *arrays], copy=False)

"""Asks the rollout actor for answers. actors/protocol/protocol.h defines the messages."""

import asyncio
import contextlib
import itertools
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

from ..api.chat_request import ApiError
from ..link import Link

MAX_WARNINGS = 100


@dataclass
class Call:
    """One request for tokens. Before it ends, `trained` says how many of them the client got."""

    prompt: list[int]
    max_tokens: int
    stream: int  # This chooses the random numbers.
    temperature: float | None = None
    tokens: asyncio.Future[list[int]] = field(default_factory=asyncio.Future)
    trained: int = 0


class Model(Protocol):
    def calling(self, call: Call, sample: int) -> contextlib.AbstractContextManager[None]:
        """Sends a call, whose `tokens` then arrive. Leaving the block ends or cancels it."""

    def warn(self, text: str) -> None: ...


class OpenCalls:
    """The calls of all leases that wait for their tokens."""

    def __init__(self) -> None:
        self.numbers = itertools.count(1)
        self.calls: dict[int, Call] = {}
        self.warnings: set[str] = set()

    async def answered(self, _recovery: int, body: dict[str, Any], _arrays: list[bytes]) -> None:
        call = self.calls.get(body["request"]["call"])
        if call is None or call.tokens.done():
            return
        if body["tokens"]:
            call.tokens.set_result(body["tokens"])
        else:
            call.tokens.set_exception(
                ApiError(f"the generation server refused it: {body['refusal']}")
            )


@dataclass
class LeasedModel:
    """The model as one lease reaches it."""

    link: Link
    open: OpenCalls
    recovery: int
    lease: int

    @contextlib.contextmanager
    def calling(self, call: Call, sample: int) -> Iterator[None]:
        number = next(self.open.numbers)
        request = {"request": {"group": self.lease, "call": number}}
        settings = {
            "max_new_tokens": call.max_tokens,
            "stream": call.stream,
            "temperature": call.temperature,
        }
        self.open.calls[number] = call
        self.link.send("model_call", self.recovery, request | settings, array("i", call.prompt))
        try:
            yield
        finally:
            del self.open.calls[number]
            self.link.send(
                "call_ended", self.recovery, request | {"sample": sample, "tokens": call.trained}
            )

    def send(self, kind: str, body: dict[str, Any], *arrays: Any) -> None:
        self.link.send(kind, self.recovery, {"lease": self.lease, **body}, *arrays)

    def warn(self, text: str) -> None:
        """Shows a warning on the console, once."""
        if text not in self.open.warnings and len(self.open.warnings) < MAX_WARNINGS:
            self.open.warnings.add(text)
            self.link.send("warning", self.recovery, {"text": text})

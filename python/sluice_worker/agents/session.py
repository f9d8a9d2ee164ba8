"""Answers the requests that come with one key."""

import asyncio
import hashlib
from abc import ABC, abstractmethod
from contextlib import AbstractAsyncContextManager
from typing import Any

from ..api.chat_request import Answer, ChatRequest
from ..recent import Recent
from .answers import read_answer
from .history import History, Prompt, Turn
from .model import Call, Model
from .template import Template


class Session(ABC):
    """The subclasses are an agent's episode, and all the clients of `sluice serve`."""

    def __init__(
        self, template: Template, model: Model, max_prompt_tokens: int, calls_kept: int
    ) -> None:
        self.model = model
        self.history = History(template, max_prompt_tokens, calls_kept)
        self.stored: Recent[str, Any] = Recent(4 * calls_kept)
        self.sample = 0

    @abstractmethod
    def call_for(self, request: ChatRequest, prompt: Prompt, choice: int) -> Call:
        """Chooses the sampling settings."""

    @abstractmethod
    def sampled(self, calls: list[Call]) -> AbstractAsyncContextManager[list[list[int]]]:
        """Gives the tokens of each call. The calls have ended once the block is left."""

    def note_answer(self, call: Call, answer: Answer, turn: Turn) -> None:  # noqa: B027
        """This runs once the client is sure to get the answer, and before the call ends."""

    def count_tokens(self, request: ChatRequest) -> int:
        return len(self.history.prompt_for(request).ids)

    async def answer(self, request: ChatRequest, has_client: asyncio.Event) -> list[Answer]:
        prompt = self.history.prompt_for(request)
        if len(prompt.ids) > self.history.max_prompt_tokens:
            raise self.history.too_long(f"{len(prompt.ids)} tokens")
        for name in request.ignored:
            self.model.warn(f"a request's {name!r:.60} has no effect in Sluice")
        if request.tools and not self.history.template.has_tools:
            self.model.warn(
                "the model's chat template has no place for tools, so Sluice describes them in the"
                " system message"
            )
        calls = [self.call_for(request, prompt, choice) for choice in range(request.choices)]
        async with self.sampled(calls) as tokens:
            await has_client.wait()
            return [self.take(request, prompt, *each) for each in zip(calls, tokens, strict=True)]

    def take(self, request: ChatRequest, prompt: Prompt, call: Call, ids: list[int]) -> Answer:
        answer, is_whole = read_answer(request, prompt, ids, call.max_tokens)
        self.note_answer(call, answer, self.history.add(request, prompt, answer, is_whole=is_whole))
        return answer


def stream_of(*keys: object) -> int:
    """Returns a number that depends on the keys alone, and leaves room to add a sample's index."""
    return int.from_bytes(hashlib.sha256(repr(keys).encode()).digest()[:7])

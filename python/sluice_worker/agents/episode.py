"""One episode of an agent: its limits, its calls, and what its rewards and samples show."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator
from typing import Any

from ..api.chat_request import Answer, ApiError, ChatRequest
from ..api.protocol import Json, Work
from ..chat.turn_codec import Message
from ..episode_record import EpisodeRecord
from .attempts import Attempts
from .history import Prompt, Turn
from .model import Call, Model
from .session import Session, stream_of
from .template import Template

EPISODE_LIMIT = "episode_limit_reached"


class LimitError(ApiError):
    def __init__(self, limit: str, amount: str) -> None:
        super().__init__(f"the episode has reached its limit of {amount}", code=EPISODE_LIMIT)
        self.limit = limit


class AgentEpisode(Session):
    def __init__(
        self,
        template: Template,
        model: Model,
        config: dict[str, Any],
        max_prompt_tokens: int,
        sample: int,
    ) -> None:
        self.max_turns = config["task"]["max_turns"]
        super().__init__(template, model, max_prompt_tokens, self.max_turns)
        self.sampling = config["sampling"]
        self.sample = sample
        self.record = EpisodeRecord()
        self.attempts = Attempts()
        self.repeats: Counter[int] = Counter()  # How often each prompt has been asked.
        self.turns: list[Turn] = []  # In the order in which they were answered.
        self.first_messages: list[Message] = []
        self.first_prompt: list[int] = []
        self.prompt_tokens = 0
        self.has_called = asyncio.Event()
        self.has_ended = False
        self.is_at_limit = False  # Whether a limit has refused a call since the last answer.
        self.has_raised = False  # Whether the agent ended with an exception or a failing status.

    def is_waiting(self) -> bool:
        return self.attempts.any_awaited()

    async def once(self, digest: bytes, work: Work, *, is_retry: bool) -> Json:
        if self.has_ended:
            raise ApiError("the episode ended before this call arrived")
        self.has_called.set()
        return await self.attempts.once(digest, work, is_retry=is_retry)

    @contextlib.asynccontextmanager
    async def sampled(self, calls: list[Call]) -> AsyncIterator[list[list[int]]]:
        with contextlib.ExitStack() as open_calls:
            for call in calls:
                open_calls.enter_context(self.model.calling(call, self.sample))
            yield await asyncio.gather(*(call.tokens for call in calls))

    def call_for(self, request: ChatRequest, prompt: Prompt, choice: int) -> Call:
        """The trial's settings hold whatever the request asks, since the learner assumes them."""
        if choice == 0 and self.record.turns + request.choices > self.max_turns:
            raise LimitError("max_turns", f"{self.max_turns} calls (task.max_turns)")
        limit = self.sampling["max_new_tokens"]
        if isinstance(turn_limit := self.sampling["max_turn_tokens"], int):
            left = (limit - len(self.record.ids)) // request.choices
            if left < 1:
                raise LimitError("length", f"{limit} sampled tokens (sampling.max_new_tokens)")
            limit = min(turn_limit, left)
        if request.temperature not in (None, self.sampling["temperature"]):
            self.model.warn("a request's 'temperature' has no effect, since the trial's is used")
        if request.seed is not None:
            self.model.warn("a request's 'seed' has no effect, since the trial's is used")
        if self.record.turns == 0:
            self.first_messages, self.first_prompt = request.messages, prompt.ids
        self.record.turns += 1
        self.prompt_tokens += len(prompt.ids)
        # The random numbers follow from the prompt, and not from the order in which calls arrive.
        asked = stream_of(self.sample, prompt.ids)
        self.repeats[asked] += 1
        max_tokens = min(limit, request.max_tokens or limit)
        return Call(prompt.ids, max_tokens, stream_of(asked, self.repeats[asked]))

    def note_answer(self, call: Call, answer: Answer, turn: Turn) -> None:
        call.trained = len(answer.ids)
        self.is_at_limit = False
        self.turns.append(turn)
        self.record.ids += answer.ids
        self.record.tool_calls += len(answer.tool_calls)

    def note_refusal(self, error: ApiError) -> None:
        if error.code in (EPISODE_LIMIT, "context_length_exceeded"):
            self.is_at_limit = True
            self.record.limit = error.limit if isinstance(error, LimitError) else "prompt_length"
        elif not self.has_ended:
            self.model.warn(f"task.agent: a call was refused: {error}")

    async def end(self) -> None:
        """Cancels the open calls, which are not trained, and completes the record."""
        self.has_ended = True
        await self.attempts.cancel()
        record = self.record
        record.conversations = [turn.messages for turn in self.turns if not turn.is_continued]
        last = self.turns[-1].messages if self.turns else [{"role": "assistant", "content": ""}]
        begins_alike = last[: len(self.first_messages)] == self.first_messages
        record.messages = last[len(self.first_messages) :] if begins_alike else last
        record.answer = last[-1]["content"]
        record.counts = {
            "branches": len(record.conversations),
            "prompt_tokens": self.prompt_tokens,
            "sampled_tokens": len(record.ids),
        }

"""Gives a client's retry the answer to its first attempt, so that nothing is sampled twice."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from ..api.chat_request import ApiError
from ..api.protocol import Json


@dataclass
class Attempt:
    """The work for one request, which goes on if its client hangs up and means to try again."""

    reply: asyncio.Future[Json]
    is_abandoned: bool = False


class Attempts:
    """Remembers each request's work by the digest of its body, so that a retry can join it."""

    def __init__(self) -> None:
        self.by_digest: dict[bytes, list[Attempt]] = {}
        self.running: set[asyncio.Future[Json]] = set()

    async def once(
        self, digest: bytes, work: Callable[[], Awaitable[Json]], *, is_retry: bool
    ) -> Json:
        earlier = self.by_digest.get(digest, [])
        if is_retry and earlier:
            # Equal requests may be under way at once, and a retry is of one whose client left.
            attempt = next((each for each in earlier if each.is_abandoned), earlier[-1])
            attempt.is_abandoned = False
        else:
            attempt = Attempt(asyncio.ensure_future(work()))
            self.by_digest.setdefault(digest, []).append(attempt)
            self.running.add(attempt.reply)
            attempt.reply.add_done_callback(lambda _: self.note_done(digest, attempt))
        try:
            await asyncio.wait([attempt.reply])
        except asyncio.CancelledError:
            attempt.is_abandoned = True
            raise
        if attempt.reply.cancelled():
            raise ApiError("the episode ended before this call was answered")
        return attempt.reply.result()

    def note_done(self, digest: bytes, attempt: Attempt) -> None:
        """A refusal is forgotten, so that an agent that ignores refusals takes no memory."""
        self.running.discard(attempt.reply)
        if attempt.reply.cancelled() or attempt.reply.exception():
            self.by_digest[digest].remove(attempt)
            if not self.by_digest[digest]:
                del self.by_digest[digest]

    async def cancel(self) -> None:
        for reply in self.running:
            reply.cancel()
        await asyncio.gather(*self.running, return_exceptions=True)

"""Gives a client's retry the answer to its first attempt, so that nothing is sampled twice."""

import asyncio
from dataclasses import dataclass

from ..api.chat_request import ApiError
from ..api.protocol import Json, Work


@dataclass
class Attempt:
    """The work for one request, which goes on if its client hangs up and means to try again."""

    reply: asyncio.Future[Json]
    has_client: asyncio.Event  # The work does not finish while this is clear.
    clients: int = 0

    def count_client(self, change: int) -> None:
        self.clients += change
        (self.has_client.set if self.clients else self.has_client.clear)()


class Attempts:
    """Remembers each request's work by the digest of its body, so that a retry can join it."""

    def __init__(self) -> None:
        self.by_digest: dict[bytes, list[Attempt]] = {}
        self.running: dict[asyncio.Future[Json], Attempt] = {}

    def any_awaited(self) -> bool:
        return any(attempt.clients for attempt in self.running.values())

    async def once(self, digest: bytes, work: Work, *, is_retry: bool) -> Json:
        earlier = self.by_digest.get(digest, [])
        if is_retry and earlier:
            # Equal requests may be under way at once, and a retry is of one whose client left.
            left = (each for each in earlier if not each.clients and not each.reply.done())
            attempt = next(left, earlier[-1])
        else:
            has_client = asyncio.Event()
            attempt = Attempt(asyncio.ensure_future(work(has_client)), has_client)
            self.by_digest.setdefault(digest, []).append(attempt)
            self.running[attempt.reply] = attempt
            attempt.reply.add_done_callback(lambda _: self.note_done(digest, attempt))
        attempt.count_client(+1)
        try:
            await asyncio.wait([attempt.reply])
        finally:
            attempt.count_client(-1)
        if attempt.reply.cancelled():
            raise ApiError("the episode ended before this call was answered")
        return attempt.reply.result()

    def note_done(self, digest: bytes, attempt: Attempt) -> None:
        """A refusal is forgotten, so that an agent that ignores refusals takes no memory."""
        del self.running[attempt.reply]
        if attempt.reply.cancelled() or attempt.reply.exception():
            self.by_digest[digest].remove(attempt)
            if not self.by_digest[digest]:
                del self.by_digest[digest]

    async def cancel(self) -> None:
        for reply in self.running:
            reply.cancel()
        await asyncio.gather(*self.running, return_exceptions=True)

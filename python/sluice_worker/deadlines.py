"""Deadlines that stand still while the process is suspended, as the C++ actors' deadlines do."""

import asyncio
import time
from collections.abc import Awaitable
from typing import TypeVar

T = TypeVar("T")

TICK_SECONDS = 0.25  # This is kTick of the C++ actors, and also the interval between heartbeats.


async def within(seconds: float, work: Awaitable[T]) -> tuple[T, float]:
    """Returns the result, and the seconds that it took. Raises TimeoutError."""
    task = asyncio.ensure_future(work)
    taken = 0.0
    try:
        while not task.done():
            if taken >= seconds:
                raise TimeoutError
            start = time.monotonic()
            await asyncio.wait([task], timeout=min(TICK_SECONDS, seconds - taken))
            # A tick that took much longer than it should have was a pause of the whole job.
            taken += min(time.monotonic() - start, 2 * TICK_SECONDS)
        return task.result(), taken
    finally:
        task.cancel()

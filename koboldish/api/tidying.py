"""Gives back the memory that large requests leave behind, so that a long run stays flat."""

import asyncio
from collections.abc import AsyncIterator

from aiohttp import web

from koboldish.lifecycle.served import return_memory

_SECONDS_BETWEEN_LOOKS = 15.0
_GROWTH_BYTES = 16 << 20  # collecting pauses every thread for a moment, so it must be worth it


async def keep_tidy(app: web.Application) -> AsyncIterator[None]:
    task = asyncio.create_task(_tidy_after_growth())
    yield
    task.cancel()


async def _tidy_after_growth() -> None:
    await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
    import psutil

    process = psutil.Process()
    least = process.memory_info().rss
    while True:
        await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
        least = min(least, now := process.memory_info().rss)
        if now - least > _GROWTH_BYTES:
            await asyncio.to_thread(return_memory)
            least = process.memory_info().rss

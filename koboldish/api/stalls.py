"""Gives up on a client that has stopped sending its request, or stopped taking its reply.

Only standing still counts: a large file on a slow line may take as long as it needs.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler

from koboldish.api.replies import HttpError

STALL_SECONDS = 120.0
_LOOKS = 4  # in that time


@web.middleware
async def drop_stalled(request: web.Request, handler: Handler) -> web.StreamResponse:
    response = await _handle(request, handler)
    if isinstance(response, web.Response) and (transport := request.transport):
        try:
            async with while_moving(transport.get_write_buffer_size):
                await response.prepare(request)
                await response.write_eof()
        except (StalledError, ConnectionError):
            transport.abort()  # closing would wait for the unsent bytes
    return response


async def _handle(request: web.Request, handler: Handler) -> web.StreamResponse:
    body = request.content
    try:
        async with while_moving(lambda: None if body.is_eof() else body.total_bytes):
            return await handler(request)
    except StalledError:
        message = f"No more of the request came for {STALL_SECONDS:g} s. Send it again."
        raise HttpError(408, message, {"Connection": "close"}) from None


class StalledError(Exception):
    pass


@asynccontextmanager
async def while_moving(position: Callable[[], int | None]) -> AsyncIterator[None]:
    """Ends the block once `position` has stood still. None means that the transfer is over."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def look(before: int | None, unmoved: int) -> None:
        nonlocal timer
        now = position()
        unmoved = unmoved + 1 if now == before else 0
        if now is not None and unmoved == _LOOKS:
            timeout.reschedule(0)
        elif now is not None:
            timer = loop.call_later(STALL_SECONDS / _LOOKS, look, now, unmoved)

    timer = loop.call_later(STALL_SECONDS / _LOOKS, look, position(), 0)
    try:
        async with asyncio.timeout(None) as timeout:
            yield
    except TimeoutError:
        if timeout.expired():
            raise StalledError from None
        raise
    finally:
        timer.cancel()

"""Server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiohttp import web

from koboldish.api import stalls
from koboldish.api.replies import as_http_error, describe_error, to_json

EVENT_STREAM = "text/event-stream"
KEEP_ALIVE_SECONDS = 10.0


class EventStream:
    def __init__(self, response: web.StreamResponse, event_name: str | None) -> None:
        self.response = response
        self._event_name = event_name

    async def send(self, value: Any, event: str | None = None) -> None:
        name = event or self._event_name
        heading = f"event: {name}\n" if name else ""
        await self._write(f"{heading}data: {to_json(value)}\n\n")

    async def send_done(self) -> None:
        """OpenAI's last event."""
        await self._write("data: [DONE]\n\n")

    async def keep_alive(self) -> None:
        """Node and most proxies give up on a silent connection, and a long read is silent."""
        with suppress(ConnectionError):
            while True:
                await asyncio.sleep(KEEP_ALIVE_SECONDS)
                await self._write(": ping\n\n")

    async def _write(self, text: str) -> None:
        try:
            async with asyncio.timeout(stalls.STALL_SECONDS):
                await self.response.write(text.encode())
        except TimeoutError:
            raise ConnectionResetError("The client stopped reading.") from None


@asynccontextmanager
async def event_stream(
    request: web.Request, event_name: str | None = None
) -> AsyncIterator[EventStream]:
    """Sends the headers at once; the handler then returns `stream.response`.

    An error inside the block becomes the last event, since the status is already out.
    """
    response = web.StreamResponse(headers={"Content-Type": EVENT_STREAM, "X-Accel-Buffering": "no"})
    await response.prepare(request)
    stream = EventStream(response, event_name)
    keep_alive = asyncio.create_task(stream.keep_alive())
    try:
        yield stream
    except ConnectionError:
        if request.transport:
            request.transport.abort()
    except Exception as error:  # noqa: BLE001 - a fault is logged, and sent as an event
        with suppress(ConnectionError):
            await stream.send(describe_error(as_http_error(error)))
    finally:
        keep_alive.cancel()

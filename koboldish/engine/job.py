"""The event loop's end of a request."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Self

from koboldish.engine.events import Event, Finished
from koboldish.engine.request import Request


class Job:
    """Iterate over it for its events. Leaving a `with` block cancels it."""

    def __init__(self, request: Request, wake_engine: Callable[[], None]) -> None:
        self.request = request
        self.cancelled = False
        self._wake_engine = wake_engine
        self._loop = asyncio.get_running_loop()
        self._events: asyncio.Queue[Event | Exception] = asyncio.Queue()
        self._unfinished = request.choices

    def cancel(self) -> None:
        if not self.cancelled:
            self.cancelled = True
            self._wake_engine()

    def post(self, event: Event | Exception) -> None:
        """For the engine thread."""
        with suppress(RuntimeError):  # the loop has closed, so nobody is listening
            self._loop.call_soon_threadsafe(self._events.put_nowait, event)

    async def __aiter__(self) -> AsyncIterator[Event]:
        while self._unfinished:
            event = await self._events.get()
            if isinstance(event, Exception):
                self._unfinished = 0
                raise event
            self._unfinished -= isinstance(event, Finished)
            yield event

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

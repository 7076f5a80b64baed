"""A stream ends well when its handler fails or its reader stalls."""

import threading
import time

import pytest

from koboldish.api import app, stalls, streams
from koboldish.api.routing import Access, Routes
from koboldish.errors import InvalidInputError
from tests.support.server import TIMEOUT, serve, wait_until


@pytest.fixture
def transports():
    return []


@pytest.fixture
def streaming(monkeypatch, transports):
    """A server whose one route is `write(stream)`."""

    def serve_stream(write):
        routes = Routes("Test")

        @routes.post("/", Access.OPEN)
        async def handler(request):
            transports.append(request.transport)
            async with streams.event_stream(request) as stream:
                await write(stream)
            return stream.response

        monkeypatch.setattr(app, "ROUTE_TABLE", list(routes))
        return serve()

    return serve_stream


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (InvalidInputError("No token is left."), "No token is left."),
        (KeyError("secret"), "console"),
    ],
)
def test_an_error_is_the_last_event(streaming, error, message):
    async def write(stream):
        await stream.send("first")
        raise error

    with streaming(write) as server:
        first, last = server.events("/", None)
    assert first == "first"
    assert message in last["error"]["message"]


def test_a_reader_that_stalls_is_dropped(streaming, monkeypatch):
    monkeypatch.setattr(stalls, "STALL_SECONDS", 0.05)
    dropped = threading.Event()

    async def write(stream):
        try:
            while True:
                await stream.send("z" * 2**20)
        except ConnectionError:
            dropped.set()
            raise

    with streaming(write) as server, server.open("POST", "/"):
        assert dropped.wait(TIMEOUT)
        assert server.get("/nothing").status == 404


def test_a_large_event_is_neither_copied_for_a_slow_reader_nor_cut_by_a_ping(
    streaming, transports, monkeypatch
):
    monkeypatch.setattr(streams, "KEEP_ALIVE_SECONDS", 0.001)
    text = "z" * 2**25  # more than a socket's buffers hold

    async def write(stream):
        await stream.send(text)

    with streaming(write) as server, server.open("POST", "/") as call:
        wait_until(lambda: transports and transports[0].get_write_buffer_size())
        time.sleep(0.05)  # for many pings to fall due
        assert transports[0].get_write_buffer_size() < 2**20
        assert list(call.events()) == [text]

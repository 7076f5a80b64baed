"""A client that stands still is dropped. One that is only slow is not."""

import asyncio
import http.client
import socket

import pytest
from aiohttp import web

from koboldish.api import app, stalls
from koboldish.api.routing import Access, Routes
from tests.support.server import TIMEOUT, serve, wait_until

STALL = 0.1
LARGE = 2**25  # more than a socket's buffers hold
HEAD = b"POST / HTTP/1.1\r\nHost: localhost\r\n"


@pytest.fixture
def transports():
    return []


@pytest.fixture
def client(monkeypatch, transports):
    """A socket to a server that takes its time, and then sends as many bytes as the body says."""
    routes = Routes("Test")

    @routes.post("/", Access.OPEN)
    async def handler(request):
        transports.append(request.transport)
        size = int(await request.read())
        await asyncio.sleep(3 * STALL)
        return web.Response(body=bytes(size))

    monkeypatch.setattr(app, "ROUTE_TABLE", list(routes))
    monkeypatch.setattr(stalls, "STALL_SECONDS", STALL)
    with serve() as server, socket.create_connection(("127.0.0.1", server.port), TIMEOUT) as sock:
        yield sock


def response_on(sock):
    response = http.client.HTTPResponse(sock)
    response.begin()
    return response


@pytest.mark.parametrize(
    "rest", [b"Content-Length: 9\r\n\r\n1", b"Transfer-Encoding: chunked\r\n\r\n1\r\n1\r\n"]
)
def test_a_stalled_upload_is_a_408(client, rest):
    client.sendall(HEAD + rest)
    with response_on(client) as response:
        assert response.status == 408
        assert b"for 0.1 s" in response.read()


def test_a_reply_that_is_never_read_is_dropped(client, transports):
    client.sendall(HEAD + b"Content-Length: 8\r\n\r\n%d" % LARGE)
    wait_until(lambda: transports and transports[0].is_closing())
    with pytest.raises((ConnectionError, http.client.IncompleteRead)), response_on(client) as reply:
        reply.read()


def test_a_slow_handler_is_no_stall(client):
    client.sendall(HEAD + b"Content-Length: 1\r\n\r\n5")
    with response_on(client) as response:
        assert (response.status, response.read()) == (200, bytes(5))


def test_a_transfer_that_keeps_moving_may_outlast_the_limit(monkeypatch):
    monkeypatch.setattr(stalls, "STALL_SECONDS", STALL)
    positions = iter([0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 2, "never reached"])

    async def wait():
        async with stalls.while_moving(lambda: next(positions)):
            await asyncio.sleep(TIMEOUT)

    with pytest.raises(stalls.StalledError):
        asyncio.run(wait())
    assert list(positions) == ["never reached"]

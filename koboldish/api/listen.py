"""Opens the port."""

import errno
import logging
import socket
import ssl
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from aiohttp import web

from koboldish.api import stalls
from koboldish.api.access import is_loopback
from koboldish.errors import InvalidInputError, KoboldishError
from koboldish.settings.declared import Settings

log = logging.getLogger(__name__)

_EVERY_ADDRESS = ("0.0.0.0", "::")


class PortInUseError(KoboldishError):
    pass


@asynccontextmanager
async def listen(app: web.Application, settings: Settings) -> AsyncIterator[str]:
    """Serves `app` inside the block, which gets the address to open on this machine."""
    certificate = _certificate(settings.ssl)
    # handler_cancellation is what makes a closed socket stop its job, streamed or not.
    runner = web.AppRunner(
        app,
        handler_cancellation=True,
        access_log=None,
        shutdown_timeout=2,
        keepalive_timeout=stalls.STALL_SECONDS,
    )
    await runner.setup()
    try:
        host = settings.host
        port = await _open_sites(runner, host, settings.port, certificate)
        scheme = "https" if certificate else "http"
        announce_exposure(settings, scheme, port)
        name = "localhost" if host in ("", *_EVERY_ADDRESS) else host
        yield f"{scheme}://{f'[{name}]' if ':' in name else name}:{port}"
    finally:
        await runner.cleanup()


def announce_exposure(settings: Settings, scheme: str, port: int) -> None:
    host = settings.host
    if host in _EVERY_ADDRESS:
        for address in _lan_addresses():
            log.info("On your network: %s://%s:%d", scheme, address, port)
    if host and not is_loopback(host) and not settings.password:
        log.warning(
            "Anyone on your network can use this server and read its stories. "
            "Add --password to keep them out."
        )


async def _open_sites(
    runner: web.AppRunner, host: str, port: int, certificate: ssl.SSLContext | None
) -> int:
    # "localhost" may resolve to either family, so it must answer on both.
    both = {"": ("127.0.0.1", "::1"), "0.0.0.0": ("0.0.0.0", "::1"), "::": ("0.0.0.0", "::")}
    for index, address in enumerate(both.get("" if host == "localhost" else host, (host,))):
        try:
            if index == 0 and sys.platform != "linux":
                _refuse_to_shadow(port)
            await web.TCPSite(runner, address, port, ssl_context=certificate).start()
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise PortInUseError(
                    f"Port {port} is in use, {_by_whom(port)}. "
                    "Stop that program, or choose another --port."
                ) from None
            if index == 0:  # the second is IPv6, which a machine may lack
                raise KoboldishError(
                    f"Cannot listen on {address}, port {port}: {error.strerror or error}. "
                    "Check --host and --port."
                ) from None
        port = runner.addresses[0][1]
    return port


def _refuse_to_shadow(port: int) -> None:
    """Windows and macOS let loopback be taken from under a server that listens everywhere."""
    with socket.socket() as probe:
        if sys.platform != "win32":  # where this would mean taking it by force
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
        probe.bind(("0.0.0.0", port))


def _certificate(files: tuple[str, ...]) -> ssl.SSLContext | None:
    if not files:
        return None
    advice = "--ssl takes two PEM files: the certificate, then its unencrypted key."
    if len(files) > 2:
        raise InvalidInputError(advice)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(files[0], files[-1], password="")
    except OSError as error:
        raise InvalidInputError(f"Cannot use {' and '.join(files)}: {error}. {advice}") from None
    return context


def _by_whom(port: int) -> str:
    import psutil

    with suppress(psutil.Error, OSError):  # macOS tells only root
        for each in psutil.net_connections("tcp"):
            if each.status == psutil.CONN_LISTEN and each.laddr[1:] == (port,) and each.pid:
                return f"by {psutil.Process(each.pid).name()} (process {each.pid})"
    return "perhaps by KoboldCpp"


def _lan_addresses() -> list[str]:
    import psutil

    return [
        entry.address
        for entries in psutil.net_if_addrs().values()
        for entry in entries
        if entry.family == socket.AF_INET and not entry.address.startswith(("127.", "169.254."))
    ]

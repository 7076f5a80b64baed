"""Finding the workers that --rpc names. llama.cpp's protocol is for IPv4 only."""

import re
import socket

from koboldish.errors import InvalidInputError, KoboldishError
from koboldish.llama.binding import LlamaError
from koboldish.llama.devices import Device, connect_worker

DEFAULT_PORT = 50052
LOOPBACK = "127.0.0.1"
_PATIENCE_SECONDS = 10

Address = tuple[str, int]


def parse_address(text: str, flag: str) -> Address:
    """HOST:PORT, a HOST on the usual port, or a PORT on this machine."""
    text = text.strip()
    full = f"{LOOPBACK}:{text}" if text.isdigit() else text
    match = re.fullmatch(r"([\w.-]+)(?::(\d{1,5}))?", full, re.ASCII)
    if not match or int(match[2] or 0) > 65535:
        raise InvalidInputError(
            f"Cannot use {text!r} for {flag}. Write HOST:PORT, with a name or an IPv4 address."
        )
    return match[1], int(match[2] or DEFAULT_PORT)


def connect_workers(listed: str) -> list[Device]:
    addresses = [parse_address(entry, "--rpc") for entry in listed.split(",") if entry.strip()]
    devices = []
    # Under two names, one worker would keep us waiting for our own turn.
    for host, port in dict.fromkeys(map(_reach, addresses)):
        try:
            devices += connect_worker(f"{host}:{port}")
        except LlamaError as error:
            raise KoboldishError(
                f"Cannot use the worker at {host}:{port}: {error}. "
                "Start the same version of koboldish there, with --rpcworker."
            ) from None
    return devices


def _reach(address: Address) -> Address:
    """Its numeric address, once it is there and free. llama.cpp would wait without end."""
    cause = "Cannot use the worker at {}:{}".format(*address)
    with socket.socket(socket.AF_INET) as connection:
        connection.settimeout(_PATIENCE_SECONDS)
        try:
            connection.connect(address)
            host, port = connection.getpeername()
        except (OSError, TypeError) as error:  # TypeError: a name that IDNA cannot spell
            raise KoboldishError(
                f"{cause}: {getattr(error, 'strerror', None) or error}. "
                "Start koboldish there with --rpcworker, and check the address and the firewall."
            ) from None
        try:
            connection.shutdown(socket.SHUT_WR)
            connection.recv(1)  # a worker that is free hangs up in turn
        except OSError:
            raise KoboldishError(
                f"{cause}: no answer. A worker serves one client at a time; stop the other."
            ) from None
    return host, port

"""--rpcworker: lends this machine's devices to a koboldish or llama.cpp elsewhere."""

import ipaddress
import logging
import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

from koboldish.devices.choice import choose_devices
from koboldish.devices.rpc import LOOPBACK, Address, parse_address
from koboldish.errors import KoboldishError
from koboldish.llama.devices import local_gpus, serve_as_worker
from koboldish.llama.limits import default_threads
from koboldish.settings.declared import Settings

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1  # on Windows, Ctrl-C does not interrupt a wait for a thread


def run_worker(settings: Settings) -> None:
    """Ends the process when it is told to stop."""
    host, port = _claim(parse_address(settings.rpcworker, "--rpcworker"))
    devices, _ = choose_devices(settings, local_gpus())
    names = [device.name for device in devices] or ["CPU"]
    threads = settings.threads if settings.threads > 0 else default_threads()
    if not ipaddress.ip_address(host).is_loopback:
        log.warning(
            "A worker has no password or encryption. Anyone who can reach port %d can read what "
            "it holds, and may be able to run code here. Use it only on a network that you trust.",
            port,
        )
    for number in signal.SIGINT, signal.SIGTERM:
        # llama.cpp's loop cannot be asked to end, and a worker has nothing to save.
        signal.signal(number, lambda *_: os._exit(0))

    with ThreadPoolExecutor(1) as pool:
        serving = pool.submit(serve_as_worker, f"{host}:{port}", names, threads)
        is_announced = False
        while not serving.done():
            if not is_announced and (is_announced := _is_listening(host, port)):
                log.info("Lending %s at %s:%d. Ctrl-C stops.", " and ".join(names), host, port)
            time.sleep(_POLL_SECONDS)
    raise KoboldishError(f"The worker stopped: {serving.exception()}. Start it again.")


def _claim(address: Address) -> Address:
    """The numeric address, if it can be listened on. llama.cpp would not say why not."""
    try:
        with socket.create_server(address) as trial:
            host, port = trial.getsockname()
    except (OSError, TypeError) as error:
        raise KoboldishError(
            f"Cannot listen on {address[0]}:{address[1]}: {error}. Choose another --rpcworker."
        ) from None
    return host, port


def _is_listening(host: str, port: int) -> bool:
    with socket.socket(socket.AF_INET) as connection:
        connection.settimeout(1)
        return connection.connect_ex((LOOPBACK if host == "0.0.0.0" else host, port)) == 0

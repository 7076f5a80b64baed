"""Kills a server of its own, again and again, while it saves stories and writes its cache."""

import http.client
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from bench.endurance.ledger import Ledger
from tests.support.server import wait_until
from tests.support.tiny import write_tiny_model

_MOST_WRITES = 5000  # in one round
_LONGEST_ROUND_SECONDS = 0.5


def run(arguments: Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        ledger = Ledger(Path(folder), write_tiny_model(Path(folder), "llama"), arguments.seed)
        for _ in range(arguments.kills):
            with ledger.server() as server:
                _kill_in_mid_write(ledger, server)
        ledger.conclude("kill -9")


def _kill_in_mid_write(ledger: Ledger, server: Any) -> None:
    story = ledger.new_story(server)

    def has_half_a_cache_file() -> bool:
        return any(ledger.folders.prompt_cache.glob("*/*.part"))

    with ThreadPoolExecutor() as pool:
        writes = (lambda: ledger.save(server, story), lambda: ledger.generate(server))
        writers = [pool.submit(_repeat_until_killed, write) for write in writes]
        try:
            wait_until(lambda: ledger.saved[story] and len(ledger.prompts) > 2)
            # A cache file takes a millisecond to write, so chance alone would seldom hit one.
            deadline = time.monotonic() + ledger.rng.uniform(0, _LONGEST_ROUND_SECONDS)
            while time.monotonic() < deadline and not has_half_a_cache_file():
                pass
        finally:
            server.process.kill()
            server.process.wait()
    for writer in writers:
        writer.result()
    ledger.tally["kills"] += 1
    ledger.tally["kills that left half a cache file"] += has_half_a_cache_file()


def _repeat_until_killed(write: Callable[[], Any]) -> None:
    with suppress(OSError, http.client.HTTPException):
        for _ in range(_MOST_WRITES):
            response = write()
            assert response.status == 200, response.text

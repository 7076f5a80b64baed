"""Many clients at once for a long time, against a server of the soak's own on loopback."""

import random
import re
import statistics
import tempfile
import threading
import time
import traceback
from argparse import Namespace
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import psutil

from bench.endurance.own_server import own_server
from bench.endurance.visitor import LONG_STORY, UnavailableError, Visitor
from bench.report import Table
from buildtools.source import stock_source
from koboldish.api.app import ROUTE_TABLE
from koboldish.api.routing import Route
from tests.support.admin import settled
from tests.support.chat import write_polyglot
from tests.support.library import OpenStory
from tests.support.server import TIMEOUT, wait_until
from tests.support.tiny import write_tiny_model

CLIENTS = 32
_MAX_ACTIONS = 10_000  # for each client
_SWITCHES = 21  # which ends on the first model
_SAMPLES = 200
_ALLOWED_GROWTH = 1.1
_FLAGS = ("--contextsize", 512, "--cacheram", 16, "--cachedisk", 32)


def run(arguments: Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        # A memory that shifts, one that needs checkpoints, and a model that can fill gaps.
        models = [write_tiny_model(Path(folder), name) for name in ("llama", "mamba")]
        models.append(write_polyglot(Path(folder, "polyglot.gguf"), stock_source()))
        with own_server(Path(folder), models[0], *_FLAGS) as server:
            faults = Soak(server, models, arguments.minutes * 60, arguments.pause).run()
    if faults:
        raise SystemExit("\n".join(f"{count} x {fault}" for fault, count in faults.items()))
    print("\nNo faults.")


class Soak:
    def __init__(self, server: Any, models: list[Path], seconds: float, pause: float) -> None:
        self._server, self._models, self._seconds, self._pause = server, models, seconds, pause
        self._process = psutil.Process(server.process.pid)
        self._stopping = threading.Event()
        self._visitors = [Visitor(server, number, self._stopping) for number in range(CLIENTS)]
        self._faults: list[str] = []
        self._samples: list[tuple[float, int]] = []
        self._switches = 0
        self._is_switching = True
        self._admin_requests: Counter[tuple[str, str]] = Counter()

    def run(self) -> Counter[str]:
        OpenStory(self._server, LONG_STORY.rpartition("/")[2]).add(*["~" * 2**20] * 6)
        idle_handles = self._handles()
        with ThreadPoolExecutor(CLIENTS + 1) as pool:
            tasks = [pool.submit(self._visit, visitor) for visitor in self._visitors]
            tasks.append(pool.submit(self._switch_models))
            try:
                self._watch()
            finally:
                self._stopping.set()
                # A stuck stream gets its pings, so its client would never time out.
                if stuck := wait(tasks, TIMEOUT).not_done:
                    self._faults.append(f"{len(stuck)} clients were stuck")
                    self._process.kill()
        for task in tasks:
            task.result()
        if self._server.process.poll() is not None:
            return Counter([f"the server died:\n{self._server.log[-4000:]}", *self._faults])
        wait_until(lambda: self._server.get("/api/extra/perf").json()["idle"])
        time.sleep(1)  # for the last sockets to close
        self._report(idle_handles, self._handles())
        if "Traceback" in (log := self._server.log):
            self._faults.append(f"the server logged\n{log[log.index('Traceback') :][:4000]}")
        return Counter(self._faults)

    def _visit(self, visitor: Visitor) -> None:
        rng = random.Random(visitor.name)
        for _ in range(_MAX_ACTIONS):
            if self._stopping.wait(rng.uniform(0, 2 * self._pause)):
                return
            may_meet_a_switch = self._is_switching
            try:
                visitor.act()
            except UnavailableError as error:
                is_full = "queue is full" in str(error)
                visitor.tally["503s for a full queue" if is_full else "503s in a switch"] += 1
                if not (is_full or may_meet_a_switch):
                    self._faults.append(f"a 503 with no switch to excuse it: {error}")
            except Exception as error:  # noqa: BLE001 - a timeout is a stuck request, and so on
                self._faults.append(repr(error))
                traceback.print_exc()

    def _switch_models(self) -> None:
        """Only in the first half, since a switch would hide what an engine leaks."""
        while self._switches < _SWITCHES and not self._stopping.wait(self._seconds / 2 / _SWITCHES):
            self._switches += 1
            if self._switches % 5 == 0:
                self._admin("reload_config", {"filename": "initial_model"})
                self._admin("model/cancel", {})
                settled(self._server)
                self._admin("model/unload", {})
            model = self._models[self._switches % len(self._models)]
            self._admin("model/load", {"model": str(model), "wait": True})
        self._is_switching = False

    def _admin(self, action: str, body: dict[str, object]) -> None:
        path = f"/api/admin/{action}"
        self._admin_requests["POST", path] += 1
        if (response := self._server.post(path, body)).status != 200:
            self._faults.append(f"{path} answered {response.status}: {response.text}")

    def _watch(self) -> None:
        while len(self._samples) < _SAMPLES and self._server.process.poll() is None:
            self._samples.append((self._process.memory_info().rss / 2**20, self._handles()))
            time.sleep(self._seconds / _SAMPLES)

    def _handles(self) -> int:
        return int(getattr(self._process, "num_handles" if psutil.WINDOWS else "num_fds")())

    def _report(self, handles_before: int, handles_after: int) -> None:
        requests = sum((visitor.requests for visitor in self._visitors), self._admin_requests)
        tally = sum((visitor.tally for visitor in self._visitors), Counter())
        table = Table(f"{CLIENTS} clients for {self._seconds / 60:g} minutes", "What", "Count")
        for row in ("requests", requests.total()), ("switches", self._switches), *tally.items():
            table.row(*row)
        table.row("handles when idle, before and after", f"{handles_before}, {handles_after}")
        table.row("routes not visited", ", ".join(_unvisited(requests)))
        table = Table("The server, by median", "Quarter", "Memory (MiB)", "Handles")
        memories = []
        for quarter in range(4):
            samples = self._samples[quarter * _SAMPLES // 4 :][: _SAMPLES // 4]
            memory, handles = map(statistics.median, zip(*samples, strict=True))
            table.row(quarter + 1, memory, round(handles))
            memories.append(memory)
        # Within each half, since every switch empties the cache and trims the heap.
        if max(memories[1] / memories[0], memories[3] / memories[2]) > _ALLOWED_GROWTH:
            self._faults.append("memory grew")
        if not tally["probes of the cache"] or not tally["replies with text"]:
            self._faults.append("too little was answered to check")
        if handles_after > handles_before:
            self._faults.append("handles stayed open")


def _unvisited(requests: Counter[tuple[str, str]]) -> list[str]:
    def was_visited(route: Route) -> bool:
        pattern = re.sub("{.*?}", lambda part: ".+" if ":" in part[0] else "[^/]+", route.path)
        return any(m == route.method and re.fullmatch(pattern, path) for m, path in requests)

    return [f"{route.method} {route.path}" for route in ROUTE_TABLE if not was_visited(route)]

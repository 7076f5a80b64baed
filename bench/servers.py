"""koboldish and llama-server as black boxes, timed from outside over /v1/completions."""

import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.request import ProxyHandler, Request, build_opener

import psutil

from buildtools import ROOT
from buildtools.executable import EXECUTABLE, WINDOWS_EXECUTABLE
from buildtools.llama_cpp import llama_server
from buildtools.wine import windows_path, windows_target, with_pipes

CONTEXT = 4096
SAMPLERS = {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05}


@dataclass(frozen=True)
class Timing:
    text: str
    first_token_seconds: float
    writing_seconds: float
    tokens: int

    @property
    def writing_speed(self) -> float:
        return (self.tokens - 1) / self.writing_seconds


class Server:
    def __init__(self, name: str, command: Sequence[object], **variables: str) -> None:
        self.name, self._variables = name, variables
        self._command = [str(word) for word in command]
        self._folder = tempfile.TemporaryDirectory()

    def __enter__(self) -> Self:
        self._start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()
        self._folder.cleanup()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._port}"

    @property
    def folder(self) -> Path:
        return Path(self._folder.name)

    def restart(self) -> None:
        self._stop()
        self._start()

    def memory_bytes(self) -> int:
        return psutil.Process(self._process.pid).memory_info().rss

    def is_busy(self) -> bool:
        """Takes a second to tell."""
        return psutil.Process(self._process.pid).cpu_percent(interval=1) > 10

    @contextmanager
    def watching_memory(self) -> Iterator[list[int]]:
        """Gives a list that fills with the resident bytes, every few milliseconds."""
        samples, is_over = [self.memory_bytes()], threading.Event()

        def watch() -> None:
            process = psutil.Process(self._process.pid)
            while not is_over.wait(0.005):
                samples.append(process.memory_info().rss)

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield samples
        finally:
            is_over.set()
            watcher.join()

    def ask(self, path: str, body: object = None) -> Any:
        """With no `body`, a GET. Bytes are sent as they are."""
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        request = Request(self.url + path, data, {"Content-Type": "application/json"})
        with build_opener(ProxyHandler({})).open(request) as response:
            return json.load(response)

    def complete(self, prompt: str, tokens: int, **fields: object) -> Timing:
        body = {"prompt": prompt, "max_tokens": tokens, "stream": True, "seed": 1, **SAMPLERS}
        body |= {"ban_eos_token": True, "ignore_eos": True, **fields}
        started = time.perf_counter()
        connection = self._post("/v1/completions", body)
        pieces, times = [], []
        for line in connection.getresponse():
            event = json.loads(line[6:]) if line.startswith(b"data: {") else {}
            if text := (event.get("choices") or [{}])[0].get("text"):
                pieces.append(text)
                times.append(time.perf_counter())
        connection.close()
        if not times:
            raise ConnectionError(f"{self.name} sent no text")
        return Timing("".join(pieces), times[0] - started, times[-1] - times[0], tokens)

    def count_tokens(self, text: str) -> int:
        return int(self.ask("/api/extra/tokencount", {"prompt": text})["value"])

    def _post(self, path: str, body: object) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=3600)
        connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
        return connection

    def _start(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        command = [word.replace("{data}", self._folder.name) for word in self._command]
        self._process = subprocess.Popen(
            [*command, "--port", str(self._port)],
            cwd=ROOT,
            env=os.environ | self._variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        deadline = time.monotonic() + 300
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                self.complete("Hello", 2)
            except OSError:
                time.sleep(0.1)
            else:
                return
        self._stop()
        raise SystemExit(f"{self.name} did not start. Run it to see why: {' '.join(command)}")

    def _stop(self) -> None:
        self._process.terminate()
        self._process.wait()


def koboldish(model: Path, *flags: object, context: int = CONTEXT, checks: bool = False) -> Server:
    """Without `checks` it skips the splice check, which would run while the peer is timed."""
    flags = flags if checks else ("--reuse", "always", *flags)
    command = [sys.executable, "-m", "koboldish", "--model", model, "--contextsize", context]
    return Server("koboldish", [*command, "--datadir", "{data}", *flags])


def executable(model: Path) -> Server:
    command = [EXECUTABLE, model, "--contextsize", CONTEXT, "--datadir", "{data}"]
    return Server("the executable", [*command, "--reuse", "always"])


def executable_under_wine(model: Path) -> Server:
    target = windows_target("executable")
    command = with_pipes(target.python[0], str(WINDOWS_EXECUTABLE), windows_path(model))
    flags = ["--contextsize", CONTEXT, "--datadir", "Z:{data}", "--reuse", "always"]
    return Server("koboldish.exe", [*command, *flags], **target.variables)


def peer(model: Path, *flags: object, context: int = CONTEXT) -> Server:
    """llama-server, built from the same source, with llama.cpp's own CPU kernels."""
    name = " ".join(["llama-server", *map(str, flags)])
    return Server(name, [llama_server(), "--model", model, "--ctx-size", context, *flags])

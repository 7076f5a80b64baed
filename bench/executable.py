"""dist/koboldish beside the source build: its size, how soon it answers, and its speed."""

import json
import os
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from time import perf_counter
from urllib.request import ProxyHandler, build_opener

from bench.prose import Prose
from bench.report import Table, compared, times
from bench.servers import Server, executable, executable_under_wine, koboldish
from buildtools import ROOT
from buildtools.executable import EXECUTABLE, WINDOWS_EXECUTABLE

_LAUNCHES = 5
_REPLY = 64


def run(arguments: Namespace) -> None:
    if not EXECUTABLE.is_file():
        print(f"\nThere is no {EXECUTABLE} to measure. Build it with ./build.sh")
        return
    title = f"The executable ({EXECUTABLE.stat().st_size / 1e6:.1f} MB) on {arguments.model.name}"
    table = Table(title, "", "executable", "source", "ratio")
    programs = [str(EXECUTABLE)], [sys.executable, "-m", "koboldish"]
    launches = [_launches(program, arguments.model) for program in programs]
    for task, figure in launches[0].items():
        table.row(task, figure, launches[1][task], times(figure / launches[1][task]))
    _compare_speeds(table, executable(arguments.model), koboldish(arguments.model), arguments)


def run_wine(arguments: Namespace) -> None:
    if not (EXECUTABLE.is_file() and WINDOWS_EXECUTABLE.is_file()):
        raise SystemExit("Build both executables first: ./build.sh && ./build.sh windows")
    model = arguments.model
    table = Table(
        f"The executables on {model.name}", "", "Windows', under Wine", "Linux's", "ratio"
    )
    _compare_speeds(table, executable_under_wine(model), executable(model), arguments)


def _launches(program: Sequence[str], model: Path) -> dict[str, float]:
    """The first also unpacks the executable and tries the model. The others find it unasked."""
    with tempfile.TemporaryDirectory() as folder:
        command = [*program, "--port", "0", "--datadir", folder]
        first = _launch([*command, "--model", str(model)], folder)
        pages, texts = zip(*(_launch(command, folder) for _ in range(_LAUNCHES)), strict=True)
    return {
        "first launch: seconds to the page": first[0],
        "to the first text": first[1],
        f"later launches, median of {_LAUNCHES}: seconds to the page": median(pages),
        "to their first text": median(texts),
    }


def _launch(command: list[str], folder: str) -> tuple[float, float]:
    env = os.environ | {"XDG_CACHE_HOME": folder, "LOCALAPPDATA": folder}
    client = build_opener(ProxyHandler({}))
    body = json.dumps({"prompt": "Once upon a", "max_length": 4, "reuse": "off"}).encode()
    started = perf_counter()
    with subprocess.Popen(command, cwd=ROOT, env=env, stderr=subprocess.PIPE) as process:

        def logged(start: bytes) -> str:
            for line in process.stderr or ():
                if line.startswith(start):
                    return line.removeprefix(start).decode().strip()
            raise SystemExit(f"It did not start. Run it to see why: {' '.join(command)}")

        try:
            url = logged(b"Listening at")
            client.open(url).read()
            page = perf_counter() - started
            logged(b"Ready")
            with client.open(f"{url}/api/extra/generate/stream", body) as stream:
                next(line for line in stream if line.startswith(b"data:"))
            return page, perf_counter() - started
        finally:
            process.terminate()
            process.communicate()


def _compare_speeds(table: Table, first: Server, second: Server, arguments: Namespace) -> None:
    reading: dict[Server, list[float]] = {first: [], second: []}
    writing: dict[Server, list[float]] = {first: [], second: []}
    with first, second:
        for number in range(arguments.rounds):
            text = f"{number} {Prose(f'executable {number}', arguments.text).take(2000)}"
            for server in (first, second) if number % 2 else (second, first):
                timing = server.complete(text, _REPLY)
                reading[server].append(server.count_tokens(text) / timing.first_token_seconds)
                writing[server].append(timing.writing_speed)
    for task, speeds in (("tokens read a second", reading), ("tokens written a second", writing)):
        table.row(task, *compared(*speeds.values()))

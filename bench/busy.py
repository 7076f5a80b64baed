"""Writing while another program comes and goes on one core, beside each fixed thread count."""

import subprocess
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

from bench.report import Table, compared
from bench.servers import Server, koboldish
from koboldish.llama.limits import default_threads

_REPLY = 96


@contextmanager
def _busy_core() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            yield
        finally:
            other.kill()


def run(arguments: Namespace) -> None:
    counts = sorted({max(1, default_threads() - spared) for spared in range(3)})
    choices = [(), *(("--threads", count) for count in counts)]
    loads: dict[str, Callable[[], AbstractContextManager[None]]]
    loads = {"quiet": nullcontext, "one core busy": _busy_core}
    with ExitStack() as stack:
        servers = [
            stack.enter_context(koboldish(arguments.model, "--nongramdraft", *flags))
            for flags in choices
        ]
        speeds: dict[str, dict[Server, list[float]]]
        speeds = {name: {server: [] for server in servers} for name in loads}
        for _ in range(arguments.rounds):
            for server in servers:
                for name, load in loads.items():  # so each reply begins with the other's count
                    with load():
                        timing = server.complete("The tide was out when", _REPLY)
                    speeds[name][server].append(timing.writing_speed)
    title = f"Tokens written a second on {arguments.model.name}, median of {arguments.rounds}"
    table = Table(title, "", "default", *(f"--threads {n}" for n in counts), "to the best")
    for name, by_server in speeds.items():
        table.row(name, *compared(*by_server.values()))

"""Many short readings in turn. Here all run the same kernels, and a few runs show only noise."""

from argparse import Namespace
from collections import deque
from contextlib import ExitStack
from operator import truediv
from statistics import quantiles

from bench.prose import Prose
from bench.report import Table, times
from bench.servers import Server, executable, koboldish, peer
from buildtools.executable import EXECUTABLE

_RUNS_PER_ROUND = 10


def run(arguments: Namespace) -> None:
    model, prose = arguments.model, Prose("reading", arguments.text)
    ours = koboldish(model)
    pairs = [(ours, peer(model, "-fa", "on", "--cache-ram", 0))]
    pairs += [(executable(model), ours)] if EXECUTABLE.is_file() else []
    waits: dict[Server, list[float]] = {server: [] for pair in pairs for server in pair}
    runs = _RUNS_PER_ROUND * arguments.rounds
    with ExitStack() as stack:
        order = deque(map(stack.enter_context, waits))
        for number in range(runs):
            text = f"{str(number)[::-1]} {prose.take(1050)[:1050]}"
            for server in order:
                waits[server].append(server.complete(text, 2).first_token_seconds)
            order.rotate()
    title = f"Speed of reading about 256 tokens on {model.name}, {runs} runs each"
    table = Table(title, "", "lower quartile", "median", "upper quartile")
    for one, other in pairs:
        ratios = map(truediv, waits[other], waits[one])
        table.row(f"{one.name} to {other.name}", *map(times, quantiles(ratios)))

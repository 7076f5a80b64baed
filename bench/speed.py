"""Reading and writing, in runs that alternate with llama-server under both attention settings."""

from argparse import Namespace
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from statistics import mean, median
from time import perf_counter

from bench.prose import Prose
from bench.report import Table, times
from bench.servers import Server, koboldish, peer

# SillyTavern's default preset has no top-k. Each server reads its own names for the penalty.
_TAVERN = {"temperature": 1, "top_k": 0, "top_p": 0.95, "min_p": 0.01, "repeat_penalty": 1.1}
_TAVERN |= {"rep_pen_range": 64, "repeat_last_n": 64}
_USERS = 4
_MESSAGES = 3
_REPLY = 64


def run(arguments: Namespace) -> None:
    model = arguments.model
    with ExitStack() as stack:
        # Without its RAM cache, llama-server does not stop to save a prompt that never returns.
        peers = [peer(model, "-fa", setting, "--cache-ram", 0) for setting in ("on", "off")]
        servers = [stack.enter_context(server) for server in (koboldish(model), *peers)]
        figures: defaultdict[str, defaultdict[Server, list[float]]]
        figures = defaultdict(lambda: defaultdict(list))
        for number in range(arguments.rounds):
            texts = _texts(servers[0], Prose(f"speed {number}", arguments.text), number)
            for server in servers[number % 3 :] + servers[: number % 3]:
                for task, speed in _measure(server, texts).items():
                    figures[task][server].append(speed)

    title = f"Tokens a second on {model.name}, median of {arguments.rounds} rounds"
    table = Table(title, "", "koboldish", "llama-server -fa on", "-fa off", "to the better")
    for task, speeds in figures.items():
        ours, *theirs = (median(speeds[server]) for server in servers)
        table.row(task, ours, *theirs, times(ours / max(theirs)))


def _texts(counter: Server, prose: Prose, number: int) -> list[tuple[str, int]]:
    """A short prompt, a long one, a message and one opening for each user, with their lengths."""
    texts = []
    for order, tokens in enumerate((256, 3000, 32, *[24] * _USERS)):
        words = f"{order}{number} {prose.take(8 * tokens)}".split()
        while (count := counter.count_tokens(text := " ".join(words))) > tokens:
            del words[-max((count - tokens) // 2, 1) :]
        texts.append((text, count))
    return texts


def _measure(server: Server, texts: list[tuple[str, int]]) -> dict[str, float]:
    (short, short_count), (long, long_count), (message, message_count), *openings = texts
    first = server.complete(short, _REPLY)
    tavern = server.complete(short, _REPLY, **_TAVERN)
    with ThreadPoolExecutor(_USERS) as users:
        started = perf_counter()
        list(users.map(lambda opening: server.complete(opening[0], _REPLY), openings))
        shared_seconds = perf_counter() - started
    cold = server.complete(long, _REPLY)
    waits = []
    for _ in range(_MESSAGES):
        long += f"\n{message}"
        waits.append(server.complete(long, 4).first_token_seconds)
    return {
        "reading 256 tokens": short_count / first.first_token_seconds,
        "writing after them": first.writing_speed,
        "the same with SillyTavern's preset": tavern.writing_speed,
        f"{_USERS} users writing at once, in all": _USERS * _REPLY / shared_seconds,
        "reading 3,000 tokens": long_count / cold.first_token_seconds,
        "writing after those": cold.writing_speed,
        "reading 32 more": message_count / mean(waits),
    }

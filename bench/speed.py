"""Reading and writing, in runs that alternate with llama-server under both attention settings."""

from argparse import Namespace
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import count
from time import perf_counter

from bench.prose import Prose
from bench.report import Table, compared
from bench.servers import Server, koboldish, peer

# SillyTavern's default preset has no top-k. Each server reads its own names for the penalty.
_TAVERN = {"temperature": 1, "top_k": 0, "top_p": 0.95, "min_p": 0.01, "repeat_penalty": 1.1}
_TAVERN |= {"rep_pen_range": 64, "repeat_last_n": 64}
_USERS = 4
_REPLY = 48
_REPEATS = 3  # in each round, of all but the long reading

Speeds = dict[str, float]


def run(arguments: Namespace) -> None:
    model = arguments.model
    figures: defaultdict[str, defaultdict[Server, list[float]]]
    figures = defaultdict(lambda: defaultdict(list))
    with ExitStack() as stack:
        # Without its RAM cache, llama-server does not stop to save a prompt that never returns.
        peers = [peer(model, "-fa", setting, "--cache-ram", 0) for setting in ("on", "off")]
        servers = [stack.enter_context(server) for server in (koboldish(model), *peers)]
        order = deque(servers)
        for number in range(arguments.rounds):
            # A shared machine's speed drifts within seconds, so the servers take short turns.
            for trial in _trials(servers[0], Prose(f"speed {number}", arguments.text), number):
                for server in order:
                    for task, speed in trial(server).items():
                        figures[task][server].append(speed)
            order.rotate()

    title = f"Tokens a second on {model.name}: medians, and the median ratio of neighbouring runs"
    columns = ("runs", "koboldish", "llama-server -fa on", "-fa off", "to the better")
    table = Table(title, "", *columns)
    for task, speeds in figures.items():
        ours, *theirs = (speeds[server] for server in servers)
        table.row(task, len(ours), *compared(ours, *theirs))


def _trials(counter: Server, prose: Prose, number: int) -> list[Callable[[Server], Speeds]]:
    labels = count(100 * number)  # so that no two texts begin alike

    def text(tokens: int) -> tuple[str, int]:
        words = f"{str(next(labels))[::-1]} {prose.take(8 * tokens)}".split()
        while (length := counter.count_tokens(joined := " ".join(words))) > tokens:
            del words[-max((length - tokens) // 2, 1) :]
        return joined, length

    trials: list[Callable[[Server], Speeds]] = []
    for _ in range(_REPEATS):
        trials.append(partial(_short_prompt, *text(500)))
        trials.append(partial(_several_users, [text(24)[0] for _ in range(_USERS)]))
    chat, length = text(2500)
    trials.append(partial(_long_prompt, chat, length))
    for message, length in (text(40) for _ in range(_REPEATS)):
        chat += f"\n{message}"
        trials.append(partial(_next_message, chat, length))
    return trials


def _short_prompt(prompt: str, length: int, server: Server) -> Speeds:
    first, tavern = server.complete(prompt, _REPLY), server.complete(prompt, _REPLY, **_TAVERN)
    return {
        "reading 500 tokens": length / first.first_token_seconds,
        "writing after them": first.writing_speed,
        "the same with SillyTavern's preset": tavern.writing_speed,
    }


def _several_users(openings: list[str], server: Server) -> Speeds:
    with ThreadPoolExecutor(_USERS) as users:
        started = perf_counter()
        list(users.map(lambda opening: server.complete(opening, _REPLY), openings))
        seconds = perf_counter() - started
    return {f"{_USERS} users writing at once, in all": _USERS * _REPLY / seconds}


def _long_prompt(prompt: str, length: int, server: Server) -> Speeds:
    return {"reading 2,500 tokens": length / server.complete(prompt, 8).first_token_seconds}


def _next_message(prompt: str, length: int, server: Server) -> Speeds:
    timing = server.complete(prompt, _REPLY)
    return {
        "reading 40 more": length / timing.first_token_seconds,
        "writing after those": timing.writing_speed,
    }

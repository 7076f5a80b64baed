"""The wait for the first token in each scenario, beside llama-server with its cache reuse on."""

from argparse import Namespace
from contextlib import ExitStack
from statistics import mean

from bench.chart import write_chart
from bench.prose import Prose
from bench.report import Table, times
from bench.roleplay import SCENARIOS, Chat, message
from bench.servers import CONTEXT, Server, koboldish, peer

_REPLY = 48
_BUDGET = int((CONTEXT - _REPLY) * 3.4)  # characters; few enough that no server has to trim


def run(arguments: Namespace) -> None:
    title = f"Seconds to the first token on {arguments.model.name}, mean of {arguments.turns} turns"
    table = Table(title, "", "koboldish", "llama-server", "sooner")
    results = {}
    for name in arguments.scenarios or SCENARIOS:
        ours, theirs = results[name] = _play(name, arguments)
        table.row(name, ours, theirs, times(theirs / ours))
    if arguments.chart:
        write_chart(arguments.chart, results)


def _play(name: str, arguments: Namespace) -> tuple[float, float]:
    """Both servers take each turn, one after the other, and go on from their own replies."""
    scenario = SCENARIOS[name]
    servers = koboldish(arguments.model), peer(arguments.model, "--cache-reuse", 32)
    chats: dict[Server, list[Chat]] = {}
    waits: dict[Server, list[float]] = {server: [] for server in servers}
    with ExitStack() as stack:
        for server in servers:
            stack.enter_context(server)
            prose = Prose(name, arguments.text)
            chats[server] = [
                scenario.kind(prose, _BUDGET, scenario.fill) for _ in range(scenario.chats)
            ]
        for turn in range(scenario.unseen_turns + arguments.turns):
            for server in servers:
                chat = chats[server][turn % scenario.chats]
                if scenario.chats > 1:
                    server.complete(message("user", "Summarise: " + chat.prose.take(300)), 8)
                if scenario.restarts and turn:
                    server.restart()
                scenario.before_turn(chat, turn)
                timing = server.complete(chat.prompt(), _REPLY)
                chat.hear(timing.text)
                waits[server].append(timing.first_token_seconds)
    ours, theirs = (mean(waits[server][scenario.unseen_turns :]) for server in servers)
    return ours, theirs

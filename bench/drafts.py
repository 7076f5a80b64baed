"""What speculative decoding gains on a rewrite, and what it costs on fresh prose."""

import time
from argparse import Namespace
from contextlib import ExitStack
from statistics import median

from bench.prose import Prose
from bench.report import Table, times
from bench.roleplay import message
from bench.servers import Server, koboldish, peer
from koboldish.engine.options import EngineOptions

_REPLY = 128


def _rewrite(prose: Prose) -> str:
    passage = prose.take(900)
    order = message("user", f"Rewrite this passage, changing only what is wrong.\n\n{passage}")
    return f"{order}<|im_start|>assistant\n{' '.join(passage.split()[:3])}"


def run(arguments: Namespace) -> None:
    model, draft = arguments.model, arguments.draft_model
    title = f"Tokens written a second on {model.name}, median of {2 * arguments.rounds} prompts"
    table = Table(title, "", "koboldish", "no drafts", "gain", "llama-server", "to that")
    with ExitStack() as stack:
        started = (
            koboldish(model, *(["--draftmodel", draft] if draft else [])),
            koboldish(model, "--nongramdraft"),
            peer(
                model, *(["--model-draft", draft, "--spec-type", "draft-simple"] if draft else [])
            ),
        )
        servers = [stack.enter_context(server) for server in started]
        tasks = {
            "rewriting a passage": (_rewrite, 0.2),
            "fresh prose": (lambda prose: prose.take(900), 0.8),
        }
        for task, (make_prompt, temperature) in tasks.items():
            rounds: dict[str, list[list[float]]] = {task: [], "a swipe of that, after a lull": []}
            for number in range(2 * arguments.rounds):
                prompt = make_prompt(Prose(f"{task}{number}", arguments.text))
                order = servers[number % 3 :] + servers[: number % 3]
                for seed, rows in enumerate(rounds.values(), 1):
                    speeds = {each: _speed(each, prompt, temperature, seed) for each in order}
                    rows.append([speeds[server] for server in servers])
            for name, rows in rounds.items():
                ours, plain, theirs = map(median, zip(*rows, strict=True))
                gain, lead = (median(row[0] / row[other] for row in rows) for other in (1, 2))
                table.row(name, ours, plain, times(gain), theirs, times(lead))


def _speed(server: Server, prompt: str, temperature: float, seed: int) -> float:
    timing = server.complete(prompt, _REPLY, temperature=temperature, seed=seed)
    if server.name == "koboldish":  # what it reads in a lull must not slow the next server
        time.sleep(EngineOptions.idle_seconds)
        while server.is_busy():
            pass
    return timing.writing_speed

"""Long chats on the shapes of the models that people run: memory, writes, time and share read."""

import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median, median_low
from typing import NamedTuple

from bench.prose import Prose
from bench.real_wait import real_wait
from bench.report import Table
from bench.roleplay import SCENARIOS, Chat
from bench.servers import Server, koboldish, peer
from bench.shapes import SHAPES, write_shape
from koboldish.engine.cache.disk import cache_files
from koboldish.llama.limits import default_threads
from tests.support.roleplay import PLAIN_WORDS

_MIB = 2**20
_REPLY = 24
_FILL = 0.9  # of the context, as clients leave room for a long reply
_LONGEST_COLD, _PART_TOKENS, _PART_MESSAGES = 16384, 2200, 24
_BUDGET_MIB, _BUDGET_CONTEXT = 256, 8192


class _Turn(NamedTuple):
    read_share: float
    cache_seconds: float
    written_mib: float
    read_tokens: int


def run(arguments: Namespace) -> None:
    each = ["cache's s", "MiB written", "tokens", "a real model's s for those"]
    columns = ["Shape", "Context", "Scroll: read", *each, "Lorebook: read", *each]
    columns += ["Peak MiB", "of it, spans in RAM", "estimate", "llama-server -np 1"]
    table = Table(f"At the defaults, medians of {arguments.turns} turns", *columns)
    for context in arguments.contexts:
        for model in _shapes(arguments):
            table.row(model.stem, context, *_play(model, context, arguments.turns))


def run_budget(arguments: Namespace) -> None:
    """Two chats take turns, and each is larger than the budget."""
    title = f"Switching chats of {_BUDGET_CONTEXT} tokens with --cacheram {_BUDGET_MIB}"
    table = Table(title, "Shape", "Peak MiB over idle", "read", "cache's s", "MiB written")
    for model in _shapes(arguments):
        with _checked(model, _BUDGET_CONTEXT, "--cacheram", _BUDGET_MIB) as server:
            chats = [_chat(server, _BUDGET_CONTEXT, seed) for seed in range(2)]
            with server.watching_memory() as samples:
                turns = [
                    _measured_turn(server, chats[n % 2], "scroll", n)
                    for n in range(2 + arguments.turns)
                ]
        table.row(model.stem, (max(samples) - samples[0]) // _MIB, *_medians(turns[2:]))


def run_estimates(arguments: Namespace) -> None:
    """The picker's figure, and the peak while a few batches are read and a reply is written."""
    table = Table("MiB estimated, and measured", "Model", "Context", "KV", "estimate", "peak", "")
    for model in _shapes(arguments):
        for context in arguments.contexts:
            for kv_type in arguments.kv_types:
                with koboldish(
                    model, "--quantkv", kv_type, "--cacheram", 0, context=context
                ) as server:
                    chat = _chat(server, 1200)
                    with server.watching_memory() as samples:
                        for turn in range(2):
                            _measured_turn(server, chat, "scroll", turn)
                    estimate, peak = _estimate(server, model), max(samples) // _MIB
                table.row(
                    model.stem, context, kv_type, estimate, peak, f"{estimate / peak - 1:+.0%}"
                )


def _shapes(arguments: Namespace) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.shapes or SHAPES:
            yield write_shape(Path(folder), name)


@contextmanager
def _checked(model: Path, context: int, *flags: object) -> Iterator[Server]:
    """A server that has had the lull in which it checks the model."""
    with koboldish(model, *flags, context=context, checks=True) as server:
        while (status := server.ask("/api/extra/cache"))["checks"]["splices"] is None:
            if not (status["checks"]["shift"] or {}).get("passed"):
                raise SystemExit(f"{model.stem} is not spliced, since {status['reason']}.")
            time.sleep(1)
        yield server


def _play(model: Path, context: int, turns: int) -> list[object]:
    with peer(model, "-np", 1, "-t", default_threads(), context=context) as server:
        server.complete(Prose().take(3000), 8)  # in a long chat, its checkpoints would add more
        theirs = server.memory_bytes() // _MIB
    measured = []
    with _checked(model, context) as server, server.watching_memory() as samples:
        chat = _chat(server, context)
        for name in ("scroll", "lorebook"):
            unseen = SCENARIOS[name].unseen_turns
            played = [_measured_turn(server, chat, name, turn) for turn in range(unseen + turns)]
            measured.append(played[unseen:])
        spans = server.ask("/api/extra/cache")["ram_bytes"] // _MIB
        memory = [max(samples) // _MIB, spans, _estimate(server, model), theirs]
    figures: list[object] = []
    for played in measured:
        tokens = median_low(turn.read_tokens for turn in played)
        figures += [*_medians(played), tokens, real_wait(model.stem, int(_FILL * context), tokens)]
    return [*figures, *memory]


def _chat(server: Server, context: int, seed: int = 0) -> Chat:
    """It fills the context, below a card of 1,000 tokens and lore entries of 600."""
    sample = Chat(Prose(seed), 20_000).prompt()
    characters = len(sample) / server.count_tokens(sample)
    chat = Chat(Prose(seed), int(min(context, 8192) * characters), fill=0)
    budget, is_read_cold = int(_FILL * context * characters), context <= _LONGEST_COLD
    # Attention costs the square of the length. So the longest chats are first shown a part at a
    # time, and come together by a splice.
    chat.budget = int(_PART_TOKENS * characters)
    while len("".join(chat.history)) < budget:
        chat.speak()
        chat.hear(" " + chat.prose.take(160))
        if not is_read_cold and len(chat.history) % _PART_MESSAGES == 0:
            _take_turn(server, chat, "scroll", 0)
    chat.budget = budget
    return chat


def _take_turn(server: Server, chat: Chat, scenario: str, turn: int) -> None:
    SCENARIOS[scenario].before_turn(chat, turn)
    seed = len(chat.history)
    chat.hear(server.complete(chat.prompt(), _REPLY, grammar=PLAIN_WORDS, seed=seed).text)


def _measured_turn(server: Server, chat: Chat, scenario: str, turn: int) -> _Turn:
    before = _files(server)
    _take_turn(server, chat, scenario, turn)
    perf = server.ask("/api/extra/perf")
    read = perf["last_usage"]["prompt_tokens_details"]["read_tokens"]
    after: dict[Path, int] | None = None
    while after != (after := _files(server)):  # until the writes have ended
        time.sleep(0.5)
    written = sum(size for path, size in after.items() if path not in before)
    return _Turn(read / perf["last_input_count"], perf["last_cache_time"], written / _MIB, read)


def _files(server: Server) -> dict[Path, int]:
    sizes = {}
    for path in cache_files(server.folder / "cache" / "prompts"):
        with suppress(FileNotFoundError):
            sizes[path] = path.stat().st_size
    return sizes


def _medians(turns: list[_Turn]) -> list[object]:
    read, seconds, written, _ = map(median, zip(*turns, strict=True))
    return [f"{read:.1%}", seconds, written]


def _estimate(server: Server, model: Path) -> int:
    found = server.ask("/api/admin/models")["found"]
    return next(int(each["memory_bytes"]) for each in found if each["name"] == model.stem) // _MIB

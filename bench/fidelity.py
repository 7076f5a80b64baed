"""What splicing costs: the model's predictions over many turns, against a full recompute.

The replies are the text's own next sentences, so both sides predict the same tokens.
"""

from argparse import Namespace
from dataclasses import replace
from statistics import mean

import numpy as np
from numpy.typing import NDArray

from bench.prose import Prose
from bench.report import Table
from bench.roleplay import SCENARIOS, Chat, message
from bench.turns import TurnTaker
from koboldish.engine.request import Reuse
from koboldish.llama.context import MAX_OUTPUTS
from koboldish.llama.model import Model
from koboldish.llama.options import ContextOptions

_SCENARIOS = ("scroll", "note", "lorebook", "group")
_TURNS, _COMPARED_EVERY = 50, 5
_BUDGET = 4700  # characters: about 1,200 tokens
_CONTEXT = 1536
_PASSWORDS = {"mill": "walnut", "tower": "falcon", "harbour": "copper", "abbey": "violet"}
_PASSWORDS |= {"bridge": "thunder", "market": "pepper", "forge": "marble", "prison": "candle"}
_PASSWORDS |= {"library": "spider", "orchard": "velvet", "stable": "ginger", "mine": "arrow"}


def _log_probabilities(rows: list[bytes]) -> NDArray[np.float64]:
    logits = np.array([np.frombuffer(row, np.float32) for row in rows], np.float64)
    logits -= logits.max(axis=1, keepdims=True)
    return np.asarray(logits - np.log(np.exp(logits).sum(axis=1, keepdims=True)))


def run(arguments: Namespace) -> None:
    base = ContextOptions(size=_CONTEXT, threads=arguments.threads)
    settings = [replace(base, kv_type=kv_type) for kv_type in arguments.kv_types]
    with Model(arguments.model) as model:
        title = f"Spliced against recomputed on {model.path.name}, over {_TURNS} turns"
        columns = ("KV", "", "read", "mean KL", "first half", "second half", "perplexity")
        table = Table(title, *columns)
        for options in settings:
            for name in [name for name in _SCENARIOS if name in (arguments.scenarios or [name])]:
                table.row(options.kv_type, name, *_drift(model, options, name, arguments))
        title = f"Facts recalled of {len(_PASSWORDS)}, spliced (and recomputed)"
        table = Table(title, "KV", "just inserted", "just removed")
        for options in settings:
            table.row(options.kv_type, *_recall(model, options, arguments))


def _drift(model: Model, options: ContextOptions, name: str, arguments: Namespace) -> list[object]:
    chat = Chat(Prose(name, arguments.text), _BUDGET)
    divergences, shares, losses = [], [], []
    with TurnTaker(model, options) as spliced, TurnTaker(model, options, Reuse.OFF) as cold:
        for turn in range(_TURNS + 1):
            SCENARIOS[name].before_turn(chat, turn)
            reply = model.tokenize(chat.prose.take(220))[:MAX_OUTPUTS]
            compared = turn > 0 and turn % _COMPARED_EVERY == 0
            rows = spliced.take_turn(chat.prompt(), reply, every_row=compared)
            shares.append(spliced.read_share)
            if compared:
                ours = _log_probabilities(rows)
                exact = _log_probabilities(cold.take_turn(chat.prompt(), reply, every_row=True))
                divergences.append(float((np.exp(exact) * (exact - ours)).sum(axis=1).mean()))
                losses += [(-exact[at, token], -ours[at, token]) for at, token in enumerate(reply)]
            chat.hear(model.detokenize(reply))
    half = len(divergences) // 2
    before, after = np.exp(np.mean(losses, axis=0))
    halves = mean(divergences), mean(divergences[:half]), mean(divergences[half:])
    perplexity = f"{before:.2f} to {after:.2f} ({after / before - 1:+.2%})"
    return [f"{mean(shares[1:]):.0%}", *(f"{kl:.4f}" for kl in halves), perplexity]


def _recall(model: Model, options: ContextOptions, arguments: Namespace) -> list[str]:
    """Lore gives a password and is asked for it, stays for one turn, goes, and is asked again."""
    chat = Chat(Prose("facts", arguments.text), _BUDGET)
    recalled = np.zeros((2, 2), int)
    with TurnTaker(model, options) as spliced, TurnTaker(model, options, Reuse.OFF) as cold:
        for place, word in _PASSWORDS.items():
            opening = f"The password of the {place} is"
            answer = model.tokenize(f" {word}")[0]
            for is_removed, lore in enumerate((f"{opening} {word}.\n", "")):
                chat.speak()
                reply = model.tokenize(chat.prose.take(120))
                spliced.take_turn(chat.prompt(), reply)
                chat.hear(model.detokenize(reply))
                chat.lore = lore
                chat.history.append(message("user", f"What is the password of the {place}?"))
                for side, reader in enumerate((spliced, cold)):
                    [row] = reader.take_turn(chat.prompt() + opening, [])
                    recalled[is_removed, side] += np.frombuffer(row, np.float32).argmax() == answer
                chat.history.pop()
    return [f"{ours} ({exact})" for ours, exact in recalled]

"""A node's text as the tokens it was sampled in, each with the rivals that it beat."""

import math
import zlib
from collections.abc import Callable, Iterable, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from koboldish.llama.token import SampledToken

_RESYNC_BYTES = 8


class Rival(Struct):
    text: str
    p: float


class Token(Struct):
    text: str
    p: float | None = None  # None: the model did not sample it
    top: list[Rival] = []


def pack(tokens: Sequence[Token]) -> bytes:
    return zlib.compress(msgspec.json.encode(tokens))


def unpack(packed: bytes, text: str) -> list[Token]:
    """Tokens that join to `text`. What was changed after it was written has no probabilities."""
    try:
        unpacked = zlib.decompressobj().decompress(packed, 2**26)
        tokens = msgspec.json.decode(unpacked, type=list[Token])
    except (zlib.error, msgspec.DecodeError):
        tokens = []
    head = _matching(tokens, text, str.startswith, lambda rest, n: rest[n:])
    rest = text[_length(head) :]
    tail = _matching(tokens[len(head) :][::-1], rest, str.endswith, lambda rest, n: rest[:-n])
    middle = rest[: len(rest) - _length(tail)]
    return [*head, *([Token(middle)] if middle else []), *reversed(tail)]


def _length(tokens: Iterable[Token]) -> int:
    return sum(len(token.text) for token in tokens)


def _matching(
    tokens: Sequence[Token],
    text: str,
    matches: Callable[[str, str], bool],
    consume: Callable[[str, int], str],
) -> list[Token]:
    for index, token in enumerate(tokens):
        if not (token.text and matches(text, token.text)):
            return list(tokens[:index])
        text = consume(text, len(token.text))
    return list(tokens)


def cut(tokens: Iterable[Token], start: int, end: int) -> list[Token]:
    """The tokens of a range of characters."""
    kept, at = [], 0
    for token in tokens:
        if text := token.text[max(0, start - at) : max(0, end - at)]:
            kept.append(replace(token, text=text))
        at += len(token.text)
    return kept


def spell(text: str, sampled: Iterable[SampledToken], piece: Callable[[int], bytes]) -> list[Token]:
    """Tokens that join to `text`. Those that share a character become one."""
    data = text.encode()
    starts: dict[int, SampledToken | None] = {0: None}
    at = 0
    for token in sampled:
        spelling = piece(token.id)
        # Not found: it printed nothing, or a stop string took its end.
        found = data.find(spelling, at, at + len(spelling) + _RESYNC_BYTES)
        if found < 0 and spelling.startswith(data[at:]):
            found = at
        if spelling and 0 <= found < len(data):
            starts[found], at = token, found + len(spelling)
            starts[at] = None
    edges = [edge for edge in starts if edge < len(data) and data[edge] & 0xC0 != 0x80]
    return [
        _token(data[start:end].decode(), starts[start], piece)
        for start, end in zip(edges, [*edges[1:], len(data)], strict=False)
    ]


def _token(text: str, sampled: SampledToken | None, piece: Callable[[int], bytes]) -> Token:
    if sampled is None or sampled.logprob is None:
        return Token(text)
    spelled = ((piece(rival.id).decode(errors="replace"), rival.logprob) for rival in sampled.top)
    top = [
        Rival(text, _chance(logprob)) for text, logprob in spelled if text and "\ufffd" not in text
    ]
    return Token(text, _chance(sampled.logprob), top)


def _chance(logprob: float) -> float:
    return float(f"{math.exp(min(logprob, 0)):.3g}")

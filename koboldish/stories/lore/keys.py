"""Whether a lore key occurs in a text."""

import re
import time
from collections.abc import Iterable, Iterator
from functools import lru_cache

import regex

_SHAPE = re.compile(r"/(.+)/([gimsuy]*)", re.DOTALL)
_FLAGS = {"i": regex.IGNORECASE, "m": regex.MULTILINE, "s": regex.DOTALL}
_REPEAT = re.compile(r"\{(\d+)(?:,\d*)?\}")
_WORD = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")

_MAX_PATTERN_LENGTH = 2000
_MAX_UNROLLED = 200_000  # the compiler writes out counted repeats, and has no timeout
_SECONDS_EACH = 0.25
_SECONDS_IN_ALL = 1.0


class RunawayPatternError(Exception):
    def __init__(self, key: str) -> None:
        shown = key if len(key) <= 60 else f"{key[:60]}…"
        super().__init__(f"the pattern {shown} takes too long to match; simplify it")


@lru_cache(maxsize=4096)
def _compile(key: str) -> regex.Pattern[str] | None:
    """None for a key that is not a valid JavaScript-style pattern, and so is plain text."""
    if not (shape := _SHAPE.fullmatch(key)):
        return None
    pattern, letters = shape.groups()
    if len(pattern) > _MAX_PATTERN_LENGTH or _unrolled_size(pattern) > _MAX_UNROLLED:
        raise RunawayPatternError(key)
    pattern = pattern.replace("[^]", r"[\s\S]")
    pattern = re.sub(r"\\k<(\w+)>", r"(?P=\1)", pattern)
    pattern = re.sub(r"\\u\{([0-9a-fA-F]{1,6})\}", lambda m: f"\\U{m[1]:0>8}", pattern)
    if "y" in letters:
        pattern = rf"\A(?:{pattern})"
    try:
        return regex.compile(pattern, sum(_FLAGS.get(letter, 0) for letter in set(letters)))
    except (regex.error, RecursionError, ValueError, OverflowError):
        return None


def _unrolled_size(pattern: str) -> int:
    size = len(pattern)
    for count in _REPEAT.findall(re.sub(r"\s|\\u\{\w+\}", "", pattern)):
        size *= max(1, int(count))
    return size


class Matcher:
    """Matches keys for one prompt, within one allowance of time for all its patterns."""

    def __init__(self) -> None:
        self._seconds_left = _SECONDS_IN_ALL
        self._lowered = lru_cache(maxsize=16)(str.lower)

    @property
    def exhausted(self) -> bool:
        return self._seconds_left <= 0

    def found(self, key: str, text: str, *, case_sensitive: bool, whole_words: bool) -> bool:
        key = key.strip()
        if key.startswith("/") and (matched := self._search(key, text)) is not None:
            return matched
        if not key:
            return False
        if not case_sensitive:
            key, text = key.lower(), self._lowered(text)
        if whole_words and len(key.split()) == 1:
            return _has_word(key, text)
        return key in text

    def _search(self, key: str, text: str) -> bool | None:
        if self.exhausted and _SHAPE.fullmatch(key):
            raise RunawayPatternError(key)
        started = time.thread_time()
        try:
            pattern = _compile(key)
            return pattern and bool(pattern.search(text, timeout=_SECONDS_EACH, concurrent=True))
        except (TimeoutError, MemoryError):
            raise RunawayPatternError(key) from None
        finally:
            self._seconds_left -= time.thread_time() - started


def runaway_patterns(keys: Iterable[str]) -> Iterator[RunawayPatternError]:
    """Those that a text made to provoke them shows up. Others are caught when they run away."""
    matcher = Matcher()
    for key in filter(_SHAPE.fullmatch, keys):
        letters = dict.fromkeys("a1 " + re.sub(r"\W", "", key)[:20])
        bait = "".join(letter * 60 + "\0" for letter in letters)
        try:
            matcher.found(key, bait, case_sensitive=False, whole_words=False)
        except RunawayPatternError as error:
            yield error
        if matcher.exhausted:
            return


def _has_word(word: str, text: str) -> bool:
    at = text.find(word)
    while at >= 0:
        end = at + len(word)
        if text[max(0, at - 1) : at] not in _WORD and text[end : end + 1] not in _WORD:
            return True
        at = text.find(word, at + 1)
    return False

"""Spans and checkpoints, kept in RAM and on disk within their budgets."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from koboldish.engine.cache.budget import GIB, default_disk_bytes, default_ram_bytes, priority
from koboldish.engine.cache.disk import Disk
from koboldish.engine.cache.identity import cache_key
from koboldish.engine.cache.span import Packed, PrefixDigests, Span, span_id
from koboldish.engine.options import CacheOptions
from koboldish.engine.request import Reuse
from koboldish.llama.align import NO_TOKEN, common_prefix
from koboldish.llama.context import Context

log = logging.getLogger("koboldish.cache")


class SpanStore:
    def __init__(self, ram_budget: int, disk: Disk | None = None) -> None:
        self.ram_budget, self.disk_budget = ram_budget, 0
        self.ram_bytes = 0
        self.disk = disk
        self.spans: dict[int, Span] = {}
        self._states: dict[int, bytes] = {}
        self._exact: defaultdict[bytes, list[Span]] = defaultdict(list)  # by what precedes them
        self._exact_positions: Counter[int] = Counter()
        for span in disk.find_spans() if disk else ():
            self._index(span)

    @property
    def keeps_anything(self) -> bool:
        return self.ram_budget > 0 or self.disk is not None

    def holding(self, cell: int) -> Span | None:
        return self.spans.get(span_id(cell))

    def in_ram(self, cell: int) -> bool:
        return span_id(cell) in self._states

    def has_checkpoint(self, preceding: bytes) -> bool:
        return any(span.is_checkpoint for span in self._exact.get(preceding, ()))

    def tokens(self, cells: Packed) -> list[int]:
        """What the cells spell, with NO_TOKEN for those that are lost."""
        tokens: list[int] = []
        for first, length in cells:
            span = self.holding(first)
            tokens += span.tokens[first - span.id :][:length] if span else [NO_TOKEN] * length
        return tokens

    def add(self, span: Span, state: bytes) -> None:
        self._index(span)
        self._hold(span, state)
        if not span.draft:
            self.persist(span)

    def persist(self, span: Span) -> None:
        span.draft = False
        if self.disk and span.id not in self.disk.sizes and span.id in self._states:
            self.disk.write(span, self._states[span.id])

    def state(self, span: Span) -> bytes | None:
        """None if its file is gone or damaged."""
        state = self._states.get(span.id)
        if state is None and self.disk and (state := self.disk.read(span)):
            self._hold(span, state)
        return state

    def discard(self, span: Span) -> None:
        self._release(span)
        if self.disk:
            self.disk.delete(span)
        if self.spans.pop(span.id, None) and span.preceding:
            self._exact[span.preceding].remove(span)
            if not self._exact[span.preceding]:
                del self._exact[span.preceding]
            self._exact_positions[span.position] -= 1
            if not self._exact_positions[span.position]:
                del self._exact_positions[span.position]

    def exact_matches(self, tokens: Sequence[int], reach: int = 0) -> Iterator[tuple[Span, int]]:
        """Each untainted span that `tokens` begin with, in order, and how much of it matches.

        Ends at the first hole beyond `reach`, the length that the caller has from elsewhere.
        """
        digests = PrefixDigests(tokens)
        for position in sorted(self._exact_positions):
            if position > min(reach, len(tokens)):
                return
            for span in self._exact.get(digests.at(position), ()):
                length = common_prefix(span.tokens, tokens[position : position + len(span.tokens)])
                reach = max(reach, position + length)
                if length or span.is_checkpoint:
                    yield span, length

    def value(self, cells: Packed, worth: int | None, when: float) -> None:
        """Note that these cells' spans were used. No `worth`: each is worth its own length."""
        for first, _ in cells:
            if span := self.holding(first):
                span.worth, span.used_at = worth or len(span.tokens), when

    def fit_budgets(self) -> bool:
        """Returns whether any span was lost altogether."""
        disk = self.disk
        excess = disk.used_bytes - self.disk_budget if disk else 0
        if disk and excess > 0:
            excess -= disk.delete_foreign(excess)
        if excess <= 0 and self.ram_bytes <= self.ram_budget:
            return False
        now, before = time.time(), len(self.spans)
        for span in sorted(self.spans.values(), key=lambda span: priority(span, now)):
            if self.ram_bytes > self.ram_budget:
                self._release(span)
            if disk and excess > 0:
                excess -= disk.delete(span)
            if span.id not in self._states and not (disk and span.id in disk.sizes):
                self.discard(span)
        return len(self.spans) < before

    def close(self) -> None:
        """Finishes writing, and frees the RAM at once, whoever still holds the store."""
        if self.disk:
            self.disk.close()
        self._states.clear()

    def _index(self, span: Span) -> None:
        self.spans[span.id] = span
        if span.preceding:
            self._exact[span.preceding].append(span)
            self._exact_positions[span.position] += 1

    def _hold(self, span: Span, state: bytes) -> None:
        self._states[span.id] = state
        self.ram_bytes += len(state)

    def _release(self, span: Span) -> None:
        self.ram_bytes -= len(self._states.pop(span.id, b""))


def open_store(context: Context, options: CacheOptions) -> SpanStore:
    ram_budget = default_ram_bytes() if options.ram_bytes is None else options.ram_bytes
    if options.folder is None or options.disk_bytes == 0 or options.reuse is Reuse.OFF:
        return SpanStore(ram_budget)
    disk = Disk(options.folder, cache_key(context))
    store = SpanStore(ram_budget, disk)
    store.disk_budget = options.disk_bytes or default_disk_bytes(options.folder, disk.used_bytes)
    log.info(
        "The prompt cache holds chat text: up to %.1f GB in %s. "
        "--clearcache empties it, and --cachedisk 0 keeps it off the disk.",
        store.disk_budget / GIB,
        options.folder,
    )
    return store

"""Turning what a slot has computed into spans and checkpoints."""

import secrets
import time
from array import array
from collections.abc import Iterator
from itertools import count, pairwise

from koboldish.engine.cache.slot import Slot
from koboldish.engine.cache.span import FRESH, SPAN_STRIDE, PrefixDigests, Span, span_id, stretches
from koboldish.engine.cache.store import SpanStore


class Parking:
    def __init__(self, store: SpanStore) -> None:
        self._store = store
        # A random start keeps ids apart across restarts, and between processes that share a folder.
        self._ids = count((1 + secrets.randbits(53)) * SPAN_STRIDE, SPAN_STRIDE)

    def new_id(self) -> int:
        return next(self._ids)

    def park(self, slot: Slot, *, draft: bool, keep: bool) -> None:
        """Name the slot's fresh cells and, with `keep`, copy them into the store."""
        tokens = slot.sequence.tokens
        digests = PrefixDigests(tokens)
        for start, stop in _fresh_ranges(slot, len(tokens)):
            first = self.new_id()
            slot.cells[start:stop] = range(first, first + stop - start)
            if draft or not keep:
                slot.unsaved.add(first)
            if keep and self._store.keeps_anything:
                preceding = digests.at(start) if stop <= slot.exact else None
                span = Span(
                    id=first, position=start, tokens=tokens[start:stop], preceding=preceding
                )
                span.worth = len(tokens)
                self._add(span, slot.sequence.save_span(start, stop), draft)
        if slot.unsaved:
            slot.unsaved &= {span_id(cell) for _, cell, _ in stretches(slot.cells)}

    def take_checkpoint(self, slot: Slot, *, draft: bool) -> None:
        tokens = slot.sequence.tokens
        preceding = PrefixDigests(tokens).at(len(tokens))
        if tokens and self._store.keeps_anything and not self._store.has_checkpoint(preceding):
            span = Span(
                id=self.new_id(), position=len(tokens), tokens=array("i"), preceding=preceding
            )
            span.worth = len(tokens)
            self._add(span, slot.sequence.save_checkpoint(), draft)

    def forget_drafts(self, slot: Slot) -> None:
        """Make unsaved cells fresh. A draft's span may hold more than was finally sent."""
        found = [(self._store.holding(each[1]), *each) for each in stretches(slot.cells)]
        for span, start, cell, length in found:
            is_draft = span is not None and span.draft
            if is_draft or span_id(cell) in slot.unsaved:
                slot.cells[start : start + length] = [FRESH] * length
            if span and is_draft:
                self._store.discard(span)

    def _add(self, span: Span, state: bytes, draft: bool) -> None:
        span.draft, span.used_at = draft, time.time()
        self._store.add(span, state)


def _fresh_ranges(slot: Slot, n_past: int) -> Iterator[tuple[int, int]]:
    longest = slot.sequence.context.max_span
    for start, cell, length in list(stretches(slot.cells[:n_past])):
        if cell == FRESH:
            stop = start + length
            edges = {start, stop, *range(start + -start % longest, stop, longest)}
            if start < slot.exact < stop:
                edges.add(slot.exact)
            yield from pairwise(sorted(edges))

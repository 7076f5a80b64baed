"""The engine thread's loop: admit generations, decode one batch for all of them, advance each."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from koboldish.engine.cache.lease import Lease
from koboldish.engine.generation import Generation
from koboldish.errors import KoboldishError
from koboldish.llama.context import MAX_OUTPUTS, Context, Feed
from koboldish.llama.sampler import Sampler

log = logging.getLogger("koboldish.engine")

_SLICE_SECONDS = 0.25  # the longest that reading may hold up a writer or a newcomer
_MIN_SLICE = 16


class Scheduler:
    def __init__(self, context: Context, parallel: int) -> None:
        self.waiting: list[Generation] = []
        self.running: list[Generation] = []
        self._context, self._parallel = context, parallel
        self._may_admit = False
        self._slice = _MIN_SLICE
        self._last_with_grammar: tuple[object, Sampler] | None = None

    @property
    def is_idle(self) -> bool:
        return not self.waiting and not self.running

    def add(self, generations: list[Generation]) -> None:
        self.waiting += generations
        self._may_admit = True

    def step(self) -> None:
        for generation in (*self.running, *self.waiting):
            if generation.is_cancelled():
                with _isolated(generation):
                    generation.finish()
        self._sweep()
        if self._may_admit:
            self._admit()
        if feeds := self._plan_batch():
            self._decode(feeds)
        self._sweep()

    def cancel_all(self) -> None:
        for generation in (*self.running, *self.waiting):
            with _isolated(generation):
                generation.finish()
        self._sweep()

    def cancel_rereads(self) -> None:
        for generation in [g for g in (*self.running, *self.waiting) if g.settles]:
            with _isolated(generation):
                generation.finish()
        self._sweep()

    def _admit(self) -> None:
        """First come, first served. What yields runs only while nothing else wants to."""
        self._may_admit = False
        urgent = [generation for generation in self.waiting if not generation.yields]
        for generation in [g for g in self.running if g.yields and self.waiting]:
            if urgent or generation.settles:
                self._pause(generation)
        for generation in urgent or ([] if self.running else self.waiting[:1]):
            if len(self.running) >= self._parallel:
                return
            with _isolated(generation):
                if not generation.try_start():
                    return
                self._resume_grammar(generation)
                generation.advance()
            self.waiting.remove(generation)
            self.running.append(generation)

    def _pause(self, generation: Generation) -> None:
        with _isolated(generation):
            # A doubt is taken up again at the next lull, for the turn that is the latest by then.
            generation.finish() if generation.settles else generation.pause()
        self.running.remove(generation)
        self.waiting.insert(0, generation)
        self._sweep()

    def _plan_batch(self) -> list[tuple[Generation, Lease, Feed]]:
        hungry = [(g, lease) for g in self.running for lease in g.leases if lease.logits is None]
        room = self._context.options.batch_size
        if any(g.yields or (g.is_writing and len(self.running) > 1) for g in self.running):
            room = min(room, self._slice + len(hungry))
        feeds = []
        # The least to read goes first, so writers and short prompts never wait for a long one.
        for generation, lease in sorted(hungry, key=lambda pair: pair[1].unread):
            if room > 0:
                with _isolated(generation):
                    feed = generation.next_feed(lease, room, MAX_OUTPUTS // len(hungry) - 1)
                    feeds.append((generation, lease, feed))
                    room -= len(feed.tokens)
        return [planned for planned in feeds if not planned[0].is_done]

    def _decode(self, feeds: list[tuple[Generation, Lease, Feed]]) -> None:
        generations = list(dict.fromkeys(generation for generation, _, _ in feeds))
        started = time.perf_counter()
        with _isolated(*generations):
            logits = self._context.decode([feed for _, _, feed in feeds])
            count = sum(len(feed.tokens) for _, _, feed in feeds)
            if count >= _MIN_SLICE:
                speed = count / max(time.perf_counter() - started, 1e-6)
                self._slice = max(int(speed * _SLICE_SECONDS), _MIN_SLICE)
            for (_, lease, feed), rows in zip(feeds, logits, strict=True):
                lease.fed(feed, rows)
        for generation in generations:
            if not generation.is_done:
                had_shared = generation.has_shared
                with _isolated(generation):
                    generation.advance()
                self._may_admit |= generation.has_shared != had_shared

    def _resume_grammar(self, generation: Generation) -> None:
        request = generation.order.request
        if request.resume_grammar and self._last_with_grammar:
            grammar, sampler = self._last_with_grammar
            if grammar == request.sampling.grammar:
                generation.reply.sampler.resume_grammar(sampler)

    def _sweep(self) -> None:
        for generations in (self.running, self.waiting):
            for generation in [generation for generation in generations if generation.is_done]:
                generations.remove(generation)
                self._may_admit = True
                grammar = generation.order.request.sampling.grammar
                if grammar and generation.reply.length:
                    self._last_with_grammar = grammar, generation.reply.sampler
                else:
                    generation.reply.sampler.close()


@contextmanager
def _isolated(*generations: Generation) -> Iterator[None]:
    """Whatever goes wrong ends these generations and no others."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, KoboldishError):
            log.exception("A request failed inside the engine.")
            error = KoboldishError(
                f"The engine failed: {error!r}. Please report this with the log."
            )
        for generation in generations:
            generation.fail(error)

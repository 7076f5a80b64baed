"""The engine thread's loop: admit generations, decode one batch for all of them, advance each."""

import logging
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import contextmanager

from koboldish.engine.cache.lease import Lease
from koboldish.engine.cache.loading import Awaited
from koboldish.engine.cache.prompt_cache import PromptCache
from koboldish.engine.generation import Generation
from koboldish.errors import KoboldishError
from koboldish.llama.context import MAX_OUTPUTS, Feed
from koboldish.llama.sampler import Sampler

log = logging.getLogger("koboldish.engine")

_SLICE_SECONDS = 0.25  # the longest that reading may hold up a writer or a newcomer
_MIN_SLICE = 16
_DISK_SECONDS = 0.01  # the longest wait for a file, before looking for newcomers


class Scheduler:
    def __init__(self, cache: PromptCache, parallel: int) -> None:
        self.waiting: list[Generation] = []
        self.running: list[Generation] = []
        self._cache, self._parallel = cache, parallel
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
        ready, awaited = self._prepare()
        if feeds := self._plan_batch(ready):
            self._decode([planned for planned in feeds if not planned[2].embedding])
            for planned in feeds:
                if planned[2].embedding and not planned[0].is_done:
                    self._decode([planned])  # a picture is a batch by itself
        elif awaited:
            wait(awaited, _DISK_SECONDS, FIRST_COMPLETED)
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
            self.waiting.remove(generation)
            self.running.append(generation)

    def _pause(self, generation: Generation) -> None:
        with _isolated(generation):
            # A doubt is taken up again at the next lull, for the turn that is the latest by then.
            is_lost = generation.settles or generation.is_writing
            generation.finish() if is_lost else generation.pause()
        self.running.remove(generation)
        self.waiting.insert(0, generation)
        self._sweep()

    def _prepare(self) -> tuple[list[tuple[Generation, Lease]], list[Awaited]]:
        """The leases that can be fed now, and what the others wait for."""
        ready, awaited = [], []
        for generation in self.running:
            with _isolated(generation):
                for lease in [lease for lease in generation.leases if lease.logits is None]:
                    if read := lease.prepare():
                        awaited.append(read)
                    elif lease.logits is None:
                        ready.append((generation, lease))
                    else:  # all of its prompt was cached
                        self._advance(generation)
        return [pair for pair in ready if not pair[0].is_done], awaited

    def _plan_batch(
        self, hungry: list[tuple[Generation, Lease]]
    ) -> list[tuple[Generation, Lease, Feed]]:
        room = self._cache.batch_room()
        is_shared = any(g.yields or (g.is_writing and len(self.running) > 1) for g in self.running)
        if is_shared or self._cache.context.may_soon_have_more_threads():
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
        if not feeds:
            return
        generations = list(dict.fromkeys(generation for generation, _, _ in feeds))
        started = time.perf_counter()
        with _isolated(*generations):
            logits = self._cache.decode([feed for _, _, feed in feeds])
            count = sum(len(feed.tokens) for _, _, feed in feeds)
            if count >= _MIN_SLICE:
                speed = count / max(time.perf_counter() - started, 1e-6)
                self._slice = max(int(speed * _SLICE_SECONDS), _MIN_SLICE)
            for (generation, lease, feed), rows in zip(feeds, logits, strict=True):
                generation.fed(lease, feed, rows)
        for generation in generations:
            if not generation.is_done:
                with _isolated(generation):
                    self._advance(generation)

    def _advance(self, generation: Generation) -> None:
        had_shared = generation.has_shared
        generation.advance()
        self._may_admit |= generation.has_shared != had_shared

    def _resume_grammar(self, generation: Generation) -> None:
        request = generation.tokenized.request
        if request.resume_grammar and self._last_with_grammar:
            grammar, sampler = self._last_with_grammar
            if grammar == request.sampling.grammar:
                generation.reply.sampler.resume_grammar(sampler)

    def _sweep(self) -> None:
        for generations in (self.running, self.waiting):
            for generation in [generation for generation in generations if generation.is_done]:
                generations.remove(generation)
                self._may_admit = True
                grammar = generation.tokenized.request.sampling.grammar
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

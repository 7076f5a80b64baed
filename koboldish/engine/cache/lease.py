"""One request's hold on a slot: the tokens that it wants there, and how to get them there."""

import time
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence

from koboldish.engine.cache.checkpoints import checkpoint_positions, lasting_position
from koboldish.engine.cache.loading import Awaited, Loader, LostSpanError
from koboldish.engine.cache.picture_store import PictureStore
from koboldish.engine.cache.picture_tokens import chunks_in, count_cells, past_picture, surplus_in
from koboldish.engine.cache.plan import SINK_TOKENS, Plan
from koboldish.engine.cache.saving import SpanSaver
from koboldish.engine.cache.slot import CellSource, Slot
from koboldish.engine.cache.span import FRESH, Span
from koboldish.engine.cache.truncation import TokenPrompt
from koboldish.llama.align import Run
from koboldish.llama.context import Feed, Part, State

_SNAPSHOT_INTERVAL = 32
_LOADING_SECONDS = 0.05  # at a time, between other requests' batches


class Lease:
    def __init__(
        self,
        slot: Slot,
        prompt: TokenPrompt,
        make_plan: Callable[[], tuple[Plan, bytes | None]],
        saver: SpanSaver,
        loader: Loader,
        pictures: PictureStore,
    ) -> None:
        """`make_plan` also gives the prompt's logits, if nothing of it need be read."""
        self.slot, self.prompt = slot, prompt
        self.turn_id = saver.new_id()
        self.tokens = list(prompt.tokens)
        self.reply_start = len(self.tokens)
        self.logits: bytes | None = None  # for the next token, once all before it are decoded
        self.prompt_logits: bytes | None = None
        self.read_tokens = 0
        self.sources: list[tuple[CellSource, range]] = []
        self.may_write_state = True  # a state is large, so a turn writes only one to disk
        self.lasting_position = 0  # of that one

        self._make_plan, self._saver, self._loader = make_plan, saver, loader
        self._pictures = pictures
        self._find_pictures()
        self._sequence, self._context = slot.sequence, slot.sequence.context
        self._drafts: list[tuple[int, bytes]] = []  # decoded beyond `tokens`, each with its logits
        self._snapshot: tuple[int, State] | None = None
        self._stops: list[int] = []  # where a feed must end
        self._checkpoints: dict[int, Span | None] = {}  # those that are still to be loaded
        self._save_at: set[int] = set()
        self._awaited: Awaited | None = None
        self._preparation: Iterator[Awaited] | None = self._load(self._begin())

    @property
    def unread(self) -> int:
        return len(self.tokens) - self._sequence.n_past

    @property
    def room(self) -> int:
        """How many more tokens its cells have room for."""
        return self.slot.reserved - self.slot.surplus - len(self.tokens)

    @property
    def is_reading(self) -> bool:
        return self.prompt_logits is None

    @property
    def has_whole_state(self) -> bool:
        """Whether the recurrent state has read the text that leads up to n_past."""
        is_loaded = not self._sequence.lacks_checkpoint and not self._checkpoints
        return is_loaded and self._sequence.n_past >= self.plan.resumes_at

    def prepare(self) -> Awaited | None:
        """Bring in what the next feed needs. Returns what it waits for, or None when ready."""
        if self._awaited and not self._awaited.done():
            return self._awaited
        self._preparation = self._preparation or self._load_local_memory()
        deadline = time.perf_counter() + _LOADING_SECONDS
        for self._awaited in self._preparation:  # noqa: B020 - it is kept for the next call
            if not self._awaited.done() or time.perf_counter() > deadline:
                return self._awaited
        self._preparation = self._awaited = None
        return None

    def await_ready(self) -> None:
        while awaited := self.prepare():
            awaited.result()

    def next_feed(self, most: int, drafts: Sequence[int] = ()) -> Feed:
        """With `drafts`, only the last token may be unread."""
        if drafts:
            return Feed(self._sequence, [self.tokens[-1], *drafts], outputs=1 + len(drafts))
        start = self._sequence.n_past
        following = self._stops[bisect_right(self._stops, start) :][:1]
        stop = min(start + most, len(self.tokens), *following)
        for chunk in self._chunks:
            if start in chunk:
                return self._picture_feed(chunk, start, min(stop, chunk.stop))
            if start < chunk.start:
                stop = min(stop, chunk.start)
        return Feed(self._sequence, self.tokens[start:stop], outputs=int(stop == len(self.tokens)))

    def fed(self, feed: Feed, logits: list[bytes]) -> None:
        self.logits = logits[0] if logits else None
        self._drafts = list(zip(feed.tokens[1:], logits[1:], strict=False))
        if self.is_reading:
            self.read_tokens += count_cells(feed.tokens)
            is_past_prompt = self.logits and len(self.tokens) > self.reply_start
            self.prompt_logits = b"" if is_past_prompt else self.logits
            self._save_progress()

    def append(self, token: int) -> None:
        self.tokens.append(token)
        self.slot.append()
        self.logits = None
        if self._drafts and self._drafts[0][0] == token:
            self.logits = self._drafts.pop(0)[1]
        else:
            self.drop_drafts()

    def drop_drafts(self) -> None:
        if self._drafts:
            self._sequence.drop_drafts(len(self._drafts))
            self._drafts = []

    def allow_rewind(self) -> None:
        """Promise that no rewind will go behind the present last token."""
        at = len(self.tokens) - 1
        due = self._snapshot is None or at - self._snapshot[0] >= _SNAPSHOT_INTERVAL
        if self._context.needs_checkpoints and due and self._sequence.n_past == at:
            self._snapshot = None  # two at once would take twice the memory
            self._snapshot = at, self._sequence.save(Part.CHECKPOINT)

    def rewind(self, count: int) -> None:
        """Take tokens back. The one before them is decoded again, for its logits."""
        self.slot.remove(len(self.tokens) - count, len(self.tokens))
        del self.tokens[-count:]
        self._decode_from(min(len(self.tokens) - 1, self._sequence.n_past))

    def make_room(self, *, splice: bool) -> None:
        """Drop the oldest quarter of what follows the start of the prompt."""
        length = len(self.tokens)
        start = min(
            max(self.prompt.head, min(self.reply_start, length // 8), SINK_TOKENS), length // 2
        )
        start = next((chunk.start for chunk in self._chunks if start in chunk), start)
        count = past_picture(self.tokens, start + max((length - start) // 4, 1)) - start
        self._saver.save(self.slot)
        moved = self._sequence.n_past - start - count
        self.slot.remove(start, start + count)
        del self.tokens[start : start + count]
        self._find_pictures()
        self.reply_start = max(self.reply_start - count, min(self.reply_start, start))
        self._stops, self._snapshot, self.prompt_logits = [], None, b""
        self.plan.resumes_at = 0
        if splice and moved > 0:
            self._sequence.rearrange(start, [Run(start + count, start, moved)])
            self.slot.taint(start)
            if self._context.needs_checkpoints:
                self._sequence.carry_state()
        else:
            self._decode_from(start)

    def _find_pictures(self) -> None:
        self._chunks, self._surplus = chunks_in(self.tokens), surplus_in(self.tokens)
        self.slot.surplus = sum(self._surplus.values())

    def _picture_feed(self, chunk: range, start: int, stop: int) -> Feed:
        if self._context.options.picture_cells:  # its cells see each other, so it is one batch
            cached = (at for at in range(start + 1, chunk.stop) if self.slot.cells[at])
            stop = next(cached, chunk.stop)
        embedding = self._pictures.embedding(self.tokens[chunk.start : chunk.stop])
        return Feed(self._sequence, self.tokens[start:stop], 0, embedding, start - chunk.start)

    def _begin(self) -> Iterator[Awaited]:
        """Plan, and move what the slot has. Returns the restoring of the rest."""
        slot, length = self.slot, len(self.tokens)
        self.plan, self._known_logits = plan, _ = self._make_plan()
        restoring = self._loader.cells(plan, slot)
        self._count_reuse()
        self._checkpoints = dict(plan.checkpoints)
        if self._context.needs_checkpoints:
            if (first := plan.gaps[0].start) != plan.resumes_at:
                self._checkpoints.setdefault(first, None)  # never the state of another request
            self._save_at = checkpoint_positions(length, plan)
            self.lasting_position = lasting_position(self.tokens, plan, self.prompt.parent)
        self._stops = sorted({gap.stop for gap in plan.gaps} | self._save_at)
        self._streams = self._saver.must_stream(self.to_read * self._context.cell_bytes)
        return restoring

    def _count_reuse(self) -> None:
        cells, n_past, surplus = self.slot.cells, self._sequence.n_past, self._surplus.items()
        self.to_read = self.read_tokens + cells[n_past:].count(FRESH)
        self.to_read += sum(more for at, more in surplus if at >= n_past and not cells[at])
        self.sources = self.slot.sources(self.reply_start)
        exact_part = cells[: self.slot.exact]
        exact = len(exact_part) - exact_part.count(FRESH)
        exact += sum(more for at, more in surplus if at < len(exact_part) and cells[at])
        cached = max(self.reply_start + self.slot.surplus - self.to_read, 0)
        self.exact_tokens = min(exact, cached)
        self.spliced_tokens = cached - self.exact_tokens

    def _load(self, restoring: Iterator[Awaited]) -> Iterator[Awaited]:
        while True:
            try:
                yield from restoring
                yield from self._local_memory()
                break
            except LostSpanError:
                self.slot.cut_to_sequence()
                restoring = self._begin()
        if not self.to_read:
            self.logits = self.prompt_logits = self._known_logits

    def _load_local_memory(self) -> Iterator[Awaited]:
        """Once reading has begun it is too late for a new plan, so a loss costs all below it."""
        while True:
            try:
                yield from self._local_memory()
                return
            except LostSpanError as lost:
                self._decode_from(min(lost.position, self._sequence.n_past))
                if self.is_reading:
                    self.plan.reason = "part of it had left the cache"
                    self._count_reuse()

    def _local_memory(self) -> Iterator[Awaited]:
        """The window or the recurrent state for n_past."""
        if self._context.window:
            yield from self._loader.window(self.slot)
        if self._context.needs_checkpoints:
            n_past = self._sequence.n_past
            if n_past in self._checkpoints:
                yield from self._loader.checkpoint(self.slot, self._checkpoints[n_past])
                del self._checkpoints[n_past]
            elif self._sequence.lacks_checkpoint:
                self._sequence.carry_state()

    def _save_progress(self) -> None:
        n_past = self._sequence.n_past
        if self.slot.keep and n_past in self._save_at:
            to_disk = self.may_write_state and n_past == self.lasting_position
            self.may_write_state &= not to_disk
            self._saver.take_checkpoint(self.slot, to_disk=to_disk)
        elif self._streams and self.is_reading:
            self._saver.save(self.slot, n_past - n_past % self._context.max_span)

    def _decode_from(self, position: int) -> None:
        state, self._drafts, self._checkpoints = None, [], {}
        if self._context.needs_checkpoints:
            position, state = self._snapshot or (0, None)
            self.plan.resumes_at = 0
        self._sequence.rearrange(position)
        if state:
            self._sequence.restore_checkpoint(state)
        self.slot.unname(position, len(self.tokens))
        self.logits = None

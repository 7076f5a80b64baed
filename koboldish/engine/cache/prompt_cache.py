"""The cache as the engine sees it: fit a prompt, lease a slot for it, and hand the slot back."""

import time
from collections import OrderedDict
from dataclasses import dataclass, replace
from pathlib import Path

from koboldish.engine.cache.checkpoint_upkeep import keep_checkpoints
from koboldish.engine.cache.conversations import Turn
from koboldish.engine.cache.disk import clear_folder
from koboldish.engine.cache.lease import Lease
from koboldish.engine.cache.loading import Loader
from koboldish.engine.cache.picture_store import Encode, PictureStore
from koboldish.engine.cache.plan import Plan
from koboldish.engine.cache.planner import Planner
from koboldish.engine.cache.provenance import with_reply
from koboldish.engine.cache.records import Records
from koboldish.engine.cache.saving import SpanSaver
from koboldish.engine.cache.slot import Slot, Slots
from koboldish.engine.cache.span import FRESH, span_id, stretches
from koboldish.engine.cache.store import open_store
from koboldish.engine.cache.token_text import TokenText
from koboldish.engine.cache.truncation import SentTokens, TokenPrompt, truncate
from koboldish.engine.cache.windows import WindowPool
from koboldish.engine.checks.findings import Findings, obstacle_to_splicing
from koboldish.engine.options import CacheOptions
from koboldish.engine.request import Reuse
from koboldish.llama.context import Context, Feed

_KEPT_LOGITS, _OPENING_TOKENS = 8, 8
_WRITING_SECONDS, _RETRY_SECONDS = 0.05, 10  # between looks at writes under way, and failed ones


@dataclass(frozen=True)
class CacheStatus:
    ram_bytes: int
    ram_budget: int
    disk_bytes: int
    disk_budget: int
    conversations: int


class PromptCache:
    """Only the engine thread uses it, but `status` and `obstacle` may be used from any."""

    def __init__(self, context: Context, options: CacheOptions) -> None:
        self.context, self._options = context, options
        self.findings: Findings | None = None  # None: the model is taken on trust
        self.model_seconds = 0.0  # spent decoding, without the cache's own work
        self._store = open_store(context, options)
        self._token_text = TokenText(context.model.pieces, context.model.control_tokens)
        self._records = Records(self._store, context.options.size, self._token_text)
        self._saver = SpanSaver(self._store)
        self._planner = Planner(self._store, self._records.conversations, self._token_text)
        # The same logits, not just nearly the same, let a repeated prompt repeat its reply.
        self._logits: OrderedDict[int, bytes] = OrderedDict()  # by a prompt's last cell
        self._slots = Slots(context.sequences, context.options.size)
        self._windows = WindowPool(context, self._slots, self._saver) if context.window else None
        self._loader = Loader(self._store, self._windows)
        self.tidy()

    @property
    def keeps_spans(self) -> bool:
        return self._store.keeps_anything

    @property
    def doubted(self) -> Turn | None:
        """A turn that was spliced without certainty, and should be read again while idle."""
        return next(iter(self._records.doubted.values()), None)

    @property
    def seconds_to_tidy(self) -> float | None:
        """When to follow up on writes, if no request comes."""
        disk = self._store.disk
        if disk and disk.is_writing:
            return _WRITING_SECONDS
        return _RETRY_SECONDS if disk and disk.refused else None

    def obstacle(self, reuse: Reuse) -> str | None:
        """Why such a request gets no spliced text, as a phrase for people."""
        context = self.context
        if (
            reuse.splices
            and context.needs_checkpoints
            and context.can_shift
            and not self.keeps_spans
        ):
            return "the cache has no room for a recurrent state"
        return obstacle_to_splicing(context, reuse, self.findings)

    def has_room(self, needs: list[int]) -> bool:
        """Whether leases of so many cells each can be had now."""
        return self._slots.have_room(needs) and (not self._windows or self._windows.has_room(needs))

    def batch_room(self) -> int:
        size = self.context.options.batch_size
        return min(size, self._windows.batch_room()) if self._windows else size

    def decode(self, feeds: list[Feed]) -> list[list[bytes]]:
        if self._windows:
            self._windows.free(sum(len(feed.tokens) for feed in feeds))
        self.context.apply_shifts()
        started = time.perf_counter()
        logits = self.context.decode(feeds)
        self.model_seconds += time.perf_counter() - started
        return logits

    def read_batch(self, lease: Lease, most: int | None = None) -> int:
        """Take one lease some tokens towards its logits, without a scheduler. Returns how many."""
        lease.await_ready()
        if lease.logits is not None:
            return 0
        room = self.batch_room()
        feed = lease.next_feed(min(most or room, room))
        lease.fed(feed, self.decode([feed])[0])
        return len(feed.tokens)

    def truncate(self, source: SentTokens, room: int, reuse: Reuse) -> TokenPrompt:
        if reuse is Reuse.OFF:
            return truncate(source, room)
        # What lies far above the cut is not worth searching.
        unseen = max(len(source.body) - 2 * room, 0)
        body = source.body[unseen:]
        parent = self._records.conversations.continued_by(body)
        if not source.verbatim:
            for cached in self._cached_tokens(parent, [*source.bos, *source.memory, *body]):
                body = self._token_text.retokenize(body, cached)
        source = replace(source, body=source.body[:unseen] + body)
        # One exact request among spliced ones must be cut as they are.
        steps = all(map(self.obstacle, (reuse, self._options.reuse)))
        return truncate(source, room, parent, steps=steps)

    def continuing(self, tokens: list[int]) -> TokenPrompt:
        """A prompt that is known to fit."""
        return TokenPrompt(tokens=tokens, parent=self._records.conversations.continued_by(tokens))

    def lease(
        self,
        prompt: TokenPrompt,
        cells: int,
        limit: int,
        reuse: Reuse,
        *,
        read_ahead: bool = False,
        keep: bool = True,
        encode: Encode | None = None,
    ) -> Lease:
        """Reserve `cells` in a slot, to be filled with all of the prompt that need not be read."""
        conversation = prompt.parent.conversation if prompt.parent else None
        slot = self._slots.take(prompt.tokens, conversation, cells, sole=not self.keeps_spans)
        if conversation is None or slot.conversation != conversation:
            slot.checkpoints = []
        slot.read_ahead, slot.keep, slot.used_at = (
            read_ahead,
            keep and reuse is not Reuse.OFF,
            time.time(),
        )

        def make_plan() -> tuple[Plan, bytes | None]:
            if reuse is Reuse.OFF:
                return Plan(cells=[FRESH] * len(prompt.tokens), reason="reuse is off"), None
            plan = self._planner.plan(prompt, slot, limit, self.obstacle(reuse))
            logits = self._logits.get(plan.cells[-1]) if all(plan.cells) else None
            if logits is None:
                plan.read_from(len(plan.cells) - 1)
            return plan, logits

        try:
            pictures = PictureStore(self._store, slot, encode)
            pictures.note_use(prompt.tokens)
            return Lease(slot, prompt, make_plan, self._saver, self._loader, pictures)
        except BaseException:
            slot.reserved = 0
            slot.clear()
            raise

    def borrow(self, cells: int) -> Slot | None:
        """An empty slot, until its `reserved` is set to 0. None if that would cost cached text."""
        idle = self._slots.idle
        is_stored = all(self._store.holding(c) for s in idle for _, c, _ in stretches(s.cells))
        spare = self.context.options.size - sum(slot.size for slot in idle)
        if not is_stored and (spare < cells or all(slot.cells for slot in idle)):
            return None
        slot = self._slots.take([], None, cells, sole=True)
        slot.clear()
        slot.keep = False
        if self._windows:
            self._windows.free(cells)
        return slot

    def share(self, lease: Lease) -> None:
        """Make what a lease has computed so far available to other requests."""
        self._save_cells(lease)
        if lease.slot.keep:
            model = self.context.model
            reply = model.tokenize(
                model.detokenize(lease.tokens[lease.reply_start :], special=True)
            )
            opening = self._token_text.text(lease.tokens[: lease.reply_start][-_OPENING_TOKENS:])
            provenance = with_reply(lease.plan.provenance, opening, self._token_text.text(reply))
            lease.slot.conversation = self._records.record(lease, reply, provenance).conversation

    def release(self, lease: Lease, *, settles: Turn | None = None) -> None:
        """End a lease. `settles`: the doubted turn that it was reading again."""
        slot = lease.slot
        try:
            if settles is None:
                self.share(lease)
            else:
                self._save_cells(lease)
                self._records.settle(settles, lease)
            if self.context.needs_checkpoints:
                self._keep_checkpoints(lease)
            slot.cut_to_sequence()
        except BaseException:
            slot.clear()
            raise
        finally:
            slot.reserved = 0
        self.tidy(retry=True)

    def abandon(self, lease: Lease) -> None:
        """End a lease whose slot can no longer be trusted."""
        lease.slot.reserved = 0
        lease.slot.clear()

    def distrust(self, conversation: int | None) -> int:
        """Has all of a conversation read again, or with None of each. Returns how many."""
        cached = {turn.conversation for turn in self._records.conversations}
        chosen = cached if conversation is None else cached & {conversation}
        for each in chosen:
            self._records.distrust(each)
        # Reading them all now would take hours. The others are read when they are next used.
        for each in list(self._records.doubted) if conversation is None else ():
            if all(slot.conversation != each for slot in self._slots.all):
                del self._records.doubted[each]
        return len(chosen)

    def give_up(self, doubted: Turn) -> None:
        self._records.doubted.pop(doubted.conversation, None)

    def tidy(self, *, retry: bool = False) -> None:
        """With `retry`, writes that failed are tried again."""
        store, slots = self._store, self._slots.all
        store.tidy(retry=retry)
        if store.has_lost_spans:
            store.has_lost_spans = False
            self._records.forget_lost({slot.conversation for slot in slots})
        if store.unwritten:  # only the context can give these again
            store.unwritten &= {span_id(c) for slot in slots for _, c, _ in stretches(slot.cells)}
        self._records.fit_disk_budget()
        self._update_status()

    def follow_up(self) -> None:
        """For when `seconds_to_tidy` have passed."""
        self.tidy(retry=not (self._store.disk and self._store.disk.is_writing))

    def clear(self) -> list[Path]:
        """Forget all but what running requests hold, for every model.

        Returns the files that could not be deleted.
        """
        left = []
        if self._store.disk:
            left = self._store.disk.clear()
        elif self._options.folder:
            left = clear_folder(self._options.folder)
        for span in list(self._store.spans.values()):
            self._store.discard(span)
        for turn in self._records.conversations:
            self._records.forget(turn)
        for slot in self._slots.idle:
            slot.clear()
        self._logits.clear()
        self.tidy()
        return left

    def close(self) -> None:
        self.tidy(retry=True)
        self._store.close()
        self._update_status()

    def _update_status(self) -> None:
        store = self._store
        disk_bytes = store.disk.stored_bytes if store.disk else 0
        conversations = len(self._records.conversations)
        self.status = CacheStatus(
            store.ram_bytes, store.ram_budget, disk_bytes, store.disk_budget, conversations
        )

    def _cached_tokens(self, parent: Turn | None, tokens: list[int]) -> list[list[int]]:
        """The cached tokens that a prompt's text may have been written in."""
        if parent:
            return [self._store.tokens(parent.departed), parent.tokens.tolist()]
        # A reply too short to prove a conversation may still be in the context.
        nearest = max(self.context.sequences, key=lambda sequence: sequence.shared_prefix(tokens))
        is_near = 2 * nearest.shared_prefix(tokens) >= nearest.n_past
        return [nearest.tokens.tolist()] if is_near else []

    def _save_cells(self, lease: Lease) -> None:
        lease.drop_drafts()
        if lease.slot.keep and not lease.slot.read_ahead and not lease.is_reading:
            self._saver.adopt_unsaved(lease.slot)
        self._saver.save(lease.slot)
        if lease.prompt_logits and (last := lease.slot.cells[lease.reply_start - 1]):
            self._logits[last] = lease.prompt_logits
            self._logits.move_to_end(last)
            if len(self._logits) > _KEPT_LOGITS:
                self._logits.popitem(last=False)

    def _keep_checkpoints(self, lease: Lease) -> None:
        slot = lease.slot
        if not lease.has_whole_state:
            slot.sequence.rearrange(max(slot.sequence.n_past - 1, 0))  # so nobody goes on from it
        if slot.keep:
            keep_checkpoints(lease, self._store, self._saver)

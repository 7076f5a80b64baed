"""The cache as the engine sees it: fit a prompt, lease a slot for it, and hand the slot back."""

import time
from collections import OrderedDict
from dataclasses import dataclass, replace

from koboldish.engine.cache.conversations import Turn
from koboldish.engine.cache.disk import clear_folder
from koboldish.engine.cache.lease import Lease
from koboldish.engine.cache.loading import load
from koboldish.engine.cache.parking import Parking
from koboldish.engine.cache.plan import Planner
from koboldish.engine.cache.prompt import Prompt, Source, fit
from koboldish.engine.cache.records import Records
from koboldish.engine.cache.slot import Slots
from koboldish.engine.cache.spelling import Spelling
from koboldish.engine.cache.store import open_store
from koboldish.engine.options import CacheOptions
from koboldish.engine.request import Reuse
from koboldish.llama.context import Context

_KEPT_LOGITS = 8
_SPLICING_KV_TYPES = ("f32", "f16", "bf16", "q8_0")  # coarser keys lose too much when shifted


@dataclass(frozen=True)
class CacheStatus:
    ram_bytes: int
    ram_budget: int
    disk_bytes: int
    disk_budget: int
    conversations: int


class PromptCache:
    """Only the engine thread uses it, but `status` may be read from any."""

    def __init__(self, context: Context, options: CacheOptions) -> None:
        self._context, self._options = context, options
        self._store = open_store(context, options)
        self._records = Records(self._store, context.options.size)
        self._parking = Parking(self._store)
        self._spelling = Spelling(context.model.pieces, context.model.control_tokens)
        obstacle = _obstacle_to_splicing(context)
        self.can_splice = obstacle is None
        self._planner = Planner(self._store, self._records.conversations, self._spelling, obstacle)
        # The same logits, not just nearly the same, let a repeated prompt repeat its reply.
        self._logits: OrderedDict[int, bytes] = OrderedDict()  # by a prompt's last cell
        self.slots = Slots(context.sequences, context.options.size)
        self.tidy()

    @property
    def keeps_spans(self) -> bool:
        return self._store.keeps_anything

    @property
    def doubted(self) -> Turn | None:
        """A turn that was spliced without certainty, and should be read again while idle."""
        return next(iter(self._records.doubted.values()), None)

    def fit(self, source: Source, room: int, reuse: Reuse) -> Prompt:
        if reuse is Reuse.OFF:
            return fit(source, room)
        # What lies far above the cut is not worth searching.
        unseen = max(len(source.body) - 2 * room, 0)
        body = source.body[unseen:]
        parent = self._records.conversations.continued_by(body)
        if not source.verbatim:
            for cached in self._spellings(parent, [*source.bos, *source.memory, *body]):
                body = self._spelling.respell(body, cached)
        source = replace(source, body=source.body[:unseen] + body)
        return fit(source, room, parent, steps=not self.can_splice)

    def continuing(self, tokens: list[int]) -> Prompt:
        """A prompt that is known to fit."""
        return Prompt(tokens=tokens, parent=self._records.conversations.continued_by(tokens))

    def lease(
        self,
        prompt: Prompt,
        cells: int,
        limit: int,
        reuse: Reuse,
        *,
        draft: bool = False,
        keep: bool = True,
    ) -> Lease:
        """Reserve `cells` in a slot, and fill it with all of the prompt that need not be read."""
        conversation = prompt.parent.conversation if prompt.parent else None
        slot = self.slots.take(prompt.tokens, conversation, cells, sole=not self.keeps_spans)
        try:
            while True:
                plan = self._planner.plan(prompt, slot, reuse, limit)
                logits = self._logits.get(plan.cells[-1]) if all(plan.cells) else None
                if logits is None:
                    plan.read_from(len(plan.cells) - 1)
                if load(plan, slot, self._store):
                    break
        except BaseException:
            slot.reserved = 0
            slot.clear()
            raise
        keep &= reuse is not Reuse.OFF
        lease = Lease(slot, prompt, plan, self._parking, draft=draft, keep=keep)
        if not lease.to_read:
            lease.logits = lease.prompt_logits = logits
        return lease

    def share(self, lease: Lease) -> None:
        """Make what a lease has computed so far available to other requests."""
        self._park(lease)
        if lease.keep:
            model = self._context.model
            reply = model.tokenize(
                model.detokenize(lease.tokens[lease.reply_start :], special=True)
            )
            lease.slot.conversation = self._records.record(lease, reply).conversation

    def release(self, lease: Lease, *, settles: Turn | None = None) -> None:
        """End a lease. `settles`: the doubted turn that it was reading again."""
        slot = lease.slot
        try:
            if settles is None:
                self.share(lease)
            else:
                self._park(lease)
                if not lease.unread:
                    self._records.settle(settles, slot.cells)
            if lease.keep and self._context.needs_checkpoints:
                self._keep_checkpoints(lease)
            n_past = slot.sequence.n_past
            slot.sequence.rearrange(n_past)
            slot.cells, slot.exact = slot.cells[:n_past], min(slot.exact, n_past)
        except BaseException:
            slot.clear()
            raise
        finally:
            slot.reserved = 0
        self.tidy()

    def abandon(self, lease: Lease) -> None:
        """End a lease whose slot can no longer be trusted."""
        lease.slot.reserved = 0
        lease.slot.clear()

    def give_up(self, doubted: Turn) -> None:
        self._records.doubted.pop(doubted.conversation, None)

    def tidy(self) -> None:
        store = self._store
        if store.fit_budgets():
            self._records.forget_lost({slot.conversation for slot in self.slots.all})
        self._records.fit_disk_budget()
        disk_bytes = store.disk.used_bytes if store.disk else 0
        conversations = len(self._records.conversations)
        self.status = CacheStatus(
            store.ram_bytes, store.ram_budget, disk_bytes, store.disk_budget, conversations
        )

    def clear(self) -> None:
        """Forget all but what running requests hold, for every model."""
        if self._store.disk:
            self._store.disk.clear()
        elif self._options.folder:
            clear_folder(self._options.folder)
        for span in list(self._store.spans.values()):
            self._store.discard(span)
        for turn in self._records.conversations:
            self._records.forget(turn)
        for slot in self.slots.idle:
            slot.clear()
        self._logits.clear()
        self.tidy()

    def close(self) -> None:
        self._store.close()

    def _spellings(self, parent: Turn | None, tokens: list[int]) -> list[list[int]]:
        """The cached tokens that a prompt's text may have been written in."""
        if parent:
            return [self._store.tokens(parent.parked), parent.tokens.tolist()]
        # A reply too short to prove a conversation may still be in the context.
        nearest = max(self.slots.all, key=lambda slot: slot.sequence.shared_prefix(tokens)).sequence
        is_near = 2 * nearest.shared_prefix(tokens) >= nearest.n_past
        return [nearest.tokens.tolist()] if is_near else []

    def _park(self, lease: Lease) -> None:
        lease.drop_guesses()
        if not lease.draft and not lease.is_reading and not lease.slot.sequence.shift_pending:
            self._parking.forget_drafts(lease.slot)
        self._parking.park(lease.slot, draft=lease.draft, keep=lease.keep)
        if lease.prompt_logits and (last := lease.slot.cells[lease.reply_start - 1]):
            self._logits[last] = lease.prompt_logits
            self._logits.move_to_end(last)
            if len(self._logits) > _KEPT_LOGITS:
                self._logits.popitem(last=False)

    def _keep_checkpoints(self, lease: Lease) -> None:
        if len(lease.tokens) > lease.reply_start or lease.unread:
            self._parking.take_checkpoint(lease.slot, draft=lease.draft)
        matches = self._store.exact_matches(lease.tokens, len(lease.tokens))
        later = 0  # how far from the end the last one kept at full worth is
        for span in reversed([span for span, _ in matches if span.is_checkpoint]):
            distance = len(lease.tokens) - span.position
            # Those that crowd a later one are the first to go.
            if distance >= 1.5 * later or span.position >= lease.reply_start - 16:
                span.worth, span.used_at, later = len(lease.tokens), time.time(), distance
            else:
                span.worth = distance - later
            if span.draft and not lease.draft:
                self._store.persist(span)


def _obstacle_to_splicing(context: Context) -> str | None:
    if not context.can_shift:
        return "this model's memory cannot shift"
    if context.options.kv_type not in _SPLICING_KV_TYPES:
        return f"a {context.options.kv_type} KV cache is too coarse to shift"
    return None

"""One request's hold on a slot: the tokens that it wants there, and how to get them there."""

from bisect import bisect_right
from collections.abc import Sequence

from koboldish.engine.cache.parking import Parking
from koboldish.engine.cache.plan import SINK_TOKENS, Plan
from koboldish.engine.cache.prompt import Prompt
from koboldish.engine.cache.slot import Slot
from koboldish.engine.cache.span import FRESH, stretches
from koboldish.llama.align import Run
from koboldish.llama.context import Feed

_UNTAINTED = 1 << 30
_SNAPSHOT_INTERVAL = 32


def checkpoint_positions(length: int, diverges_at: int) -> set[int]:
    """Prompts mostly change near their end. Doubling keeps a re-read within twice the distance."""
    distances = [1, 16, *(64 << power for power in range(length.bit_length()))]
    return {at for at in (diverges_at, *(length - distance for distance in distances)) if at > 0}


class Lease:
    def __init__(
        self, slot: Slot, prompt: Prompt, plan: Plan, parking: Parking, *, draft: bool, keep: bool
    ) -> None:
        self.slot, self.prompt, self.plan = slot, prompt, plan
        self.draft, self.keep = draft, keep
        self.turn_id = parking.new_id()
        self.tokens = list(prompt.tokens)
        self.reply_start = len(self.tokens)
        self.logits: bytes | None = None  # for the next token, once all before it are decoded
        self.prompt_logits: bytes | None = None
        self.read_tokens = 0
        self.to_read = slot.cells.count(FRESH)
        slot.exact = _UNTAINTED if plan.tainted_from is None else plan.tainted_from
        exact_part = slot.cells[: slot.exact]
        self.exact_tokens = len(exact_part) - exact_part.count(FRESH)
        self.spliced_tokens = len(self.tokens) - self.to_read - self.exact_tokens

        self._parking = parking
        self._sequence = slot.sequence
        self._stateful = slot.sequence.context.needs_checkpoints
        self._guesses: list[tuple[int, bytes]] = []  # decoded beyond `tokens`, each with its logits
        self._snapshot: tuple[int, bytes] | None = None
        self._checkpoints: set[int] = set()
        if self._stateful:
            self._checkpoints = checkpoint_positions(len(self.tokens), plan.diverges_at)
        gap_ends = {start + length for start, cell, length in stretches(slot.cells) if not cell}
        self._stops = sorted(gap_ends | self._checkpoints)

    @property
    def unread(self) -> int:
        return len(self.tokens) - self._sequence.n_past

    @property
    def is_reading(self) -> bool:
        return self.prompt_logits is None

    def next_feed(self, most: int, guesses: Sequence[int] = ()) -> Feed:
        """With `guesses`, only the last token may be unread."""
        if guesses:
            return Feed(self._sequence, [self.tokens[-1], *guesses], outputs=1 + len(guesses))
        start = self._sequence.n_past
        following = self._stops[bisect_right(self._stops, start) :][:1]
        stop = min(start + most, len(self.tokens), *following)
        return Feed(self._sequence, self.tokens[start:stop], outputs=int(stop == len(self.tokens)))

    def fed(self, feed: Feed, logits: list[bytes]) -> None:
        self.logits = logits[0] if logits else None
        self._guesses = list(zip(feed.tokens[1:], logits[1:], strict=False))
        if self.is_reading:
            self.read_tokens += len(feed.tokens)
            is_past_prompt = self.logits and len(self.tokens) > self.reply_start
            self.prompt_logits = b"" if is_past_prompt else self.logits
            if self.keep and self._sequence.n_past in self._checkpoints:
                self._parking.take_checkpoint(self.slot, draft=self.draft)

    def append(self, token: int) -> None:
        self.tokens.append(token)
        self.slot.cells.append(FRESH)
        self.logits = None
        if self._guesses and self._guesses[0][0] == token:
            self.logits = self._guesses.pop(0)[1]
        else:
            self.drop_guesses()

    def drop_guesses(self) -> None:
        if self._guesses:
            self._sequence.rearrange(self._sequence.n_past - len(self._guesses))
            self._guesses = []

    def allow_rewind(self) -> None:
        """Promise that no rewind will go behind the present last token."""
        at = len(self.tokens) - 1
        due = self._snapshot is None or at - self._snapshot[0] >= _SNAPSHOT_INTERVAL
        if self._stateful and due and self._sequence.n_past == at:
            self._snapshot = at, self._sequence.save_checkpoint()

    def rewind(self, count: int) -> None:
        """Take tokens back. The one before them is decoded again, for its logits."""
        del self.tokens[-count:], self.slot.cells[-count:]
        self._decode_from(min(len(self.tokens) - 1, self._sequence.n_past))

    def make_room(self, *, splice: bool) -> None:
        """Drop the oldest quarter of what follows the start of the prompt."""
        length = len(self.tokens)
        start = min(
            max(self.prompt.head, min(self.reply_start, length // 8), SINK_TOKENS), length // 2
        )
        count = max((length - start) // 4, 1)
        self._parking.park(self.slot, draft=self.draft, keep=self.keep)
        moved = self._sequence.n_past - start - count
        del self.tokens[start : start + count], self.slot.cells[start : start + count]
        self.reply_start = max(self.reply_start - count, min(self.reply_start, start))
        self._stops, self._snapshot, self.prompt_logits = [], None, b""
        if splice and moved > 0:
            self._sequence.rearrange(start, [Run(start + count, start, moved)])
            self.slot.exact = min(self.slot.exact, start)
        else:
            self._decode_from(start)

    def _decode_from(self, position: int) -> None:
        state, self._guesses = None, []
        if self._stateful:
            position, state = self._snapshot or (0, None)
        self._sequence.rearrange(position)
        if state:
            self._sequence.restore_checkpoint(state)
        self.slot.cells[position:] = [FRESH] * (len(self.tokens) - position)
        self.logits = None

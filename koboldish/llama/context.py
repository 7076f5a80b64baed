"""A context and its sequences. One thread at a time may use them."""

from array import array
from collections.abc import Iterator
from collections.abc import Sequence as Items
from contextlib import contextmanager
from enum import IntEnum
from typing import NamedTuple

from koboldish.llama.align import Run, common_prefix, token_pointer
from koboldish.llama.binding import LlamaError, Pointer, call_for_bytes, check, ffi, lib
from koboldish.llama.limits import default_threads
from koboldish.llama.model import Dependent, Model, OutOfMemoryError, ran_out_of_memory
from koboldish.llama.options import ContextOptions
from koboldish.llama.threads import AutomaticThreads

MAX_OUTPUTS = 64  # rows of logits in one batch
FIRST_PICTURE_TOKEN: int = lib.KB_FIRST_PICTURE_TOKEN
_RESTORE_CELLS = 256  # a span is restored whole before it is trimmed, also into a full context


State = bytes | bytearray


class Part(IntEnum):
    """The parts of a model's memory that are saved apart."""

    CELLS = lib.KB_PART_CELLS
    WINDOW = lib.KB_PART_WINDOW  # the cells of a reduced window
    CHECKPOINT = lib.KB_PART_CHECKPOINT
    PICTURE = 16  # no part of it, but kept likewise: the embedding of a picture's chunk


class Feed(NamedTuple):
    sequence: "Sequence"
    tokens: Items[int]
    outputs: int = 0  # how many of the last tokens give logits
    embedding: State = b""  # of the picture's chunk that the tokens are part of
    offset: int = 0  # of the first token in that chunk


@contextmanager
def packed_context_options(options: ContextOptions, sequences: int) -> Iterator[Pointer]:
    """A kb_context_options, whose pointers hold inside the block."""
    fields = {
        "cells": options.size + _RESTORE_CELLS,
        "sequences": sequences,
        "batch_size": max(options.batch_size, options.picture_cells),
        "picture_cells": options.picture_cells,
        "max_outputs": MAX_OUTPUTS,
        "threads": options.threads or default_threads(),
        "batch_threads": options.batch_threads,
        "kv_type": ffi.new("char[]", options.kv_type.encode()),
        "flash_attention": _or_automatic(options.flash_attention),
        "reduced_window": _or_automatic(options.reduced_window),
        "offload_kv": options.offload_kv,
        "rope_base": options.rope_base,
        "rope_scale": options.rope_scale,
        "mtp_drafts": options.mtp_drafts,
    }
    yield ffi.new("kb_context_options *", fields)


def _or_automatic(choice: bool | None) -> int:
    return -1 if choice is None else choice


class Context(Dependent):
    def __init__(
        self,
        model: Model,
        options: ContextOptions,
        sequences: int = 1,
        companion: "Context | None" = None,
    ) -> None:
        """It shares the threads of a `companion`, with which it must take turns."""
        self.model = model
        self.options = options
        opened, info = ffi.new("kb_context **"), ffi.new("kb_context_info *")
        try:
            with packed_context_options(options, sequences) as packed:
                other = companion.pointer if companion else ffi.NULL
                check(lib.kb_context_open(model.pointer, packed, other, opened, info))
        except LlamaError as error:
            raise (OutOfMemoryError if ran_out_of_memory(error) else LlamaError)(
                f"Cannot make a context of {options.size} tokens: {error}. "
                "Try a smaller --contextsize, or another --quantkv."
            ) from None
        super().__init__(model, opened[0], lib.kb_context_close)
        self.threads: int = info.threads
        self.max_span: int = info.max_span
        self.cell_bytes: int = info.cell_bytes
        self.is_patched: bool = info.is_patched
        self.can_shift: bool = info.can_shift
        self.needs_checkpoints: bool = info.needs_checkpoints
        self.has_mtp: bool = options.mtp_drafts > 0 and info.can_drop_drafts
        self.window: int = info.window  # 0 unless it is reduced
        self.window_cells: int = info.window_cells
        self.state_format: str = ffi.string(info.state_format).decode()
        self.sequences = [Sequence(self, index) for index in range(sequences)]
        self._automatic_threads = None if options.threads else AutomaticThreads()

    def decode(self, feeds: Items[Feed]) -> list[list[bytes]]:
        """Decode one batch. Returns each feed's rows of float32 logits.

        A picture's feed is a batch by itself.
        """
        self._fit_threads()
        if any(feed.embedding for feed in feeds):
            self._decode_picture(*feeds)
            return [[]]
        tokens = [token_pointer(feed.tokens) for feed in feeds]
        packed = [
            (feed.sequence.index, pointer, len(feed.tokens), feed.outputs)
            for feed, pointer in zip(feeds, tokens, strict=True)
        ]
        rows = ffi.new("const float *[]", MAX_OUTPUTS)
        check(lib.kb_context_decode(self.pointer, ffi.new("kb_feed[]", packed), len(feeds), rows))
        self.model.files.check()
        logits = (ffi.buffer(row, 4 * self.model.vocab_size)[:] for row in rows)
        return [[next(logits) for _ in range(feed.outputs)] for feed in feeds]

    def apply_shifts(self) -> None:
        self._fit_threads()
        check(lib.kb_context_apply_shifts(self.pointer))

    def probe_shifts(self, feed: Feed, shifts: Items[int], unmoved: int = 0) -> bytes:
        """Move the tokens before a feed's outputs by each shift. Each 0 gives their logits."""
        tokens, distances = token_pointer(feed.tokens), token_pointer(shifts)
        packed = (feed.sequence.index, tokens, len(feed.tokens), feed.outputs)
        probe = ffi.new("kb_shift_probe *", (packed, distances, len(shifts), unmoved))
        return call_for_bytes(lib.kb_context_probe_shifts, self.pointer, probe)

    def may_soon_have_more_threads(self) -> bool:
        """A batch keeps the threads that it began with, so a long one had better wait."""
        if self.model.options.placement.devices or not self._automatic_threads:
            return False
        return self._automatic_threads.may_soon_rise()

    def _fit_threads(self) -> None:
        if self._automatic_threads:
            self.threads = self._automatic_threads.count()
            batch_threads = self.options.batch_threads or self.threads
            lib.kb_context_set_threads(self.pointer, self.threads, batch_threads)

    def _decode_picture(self, feed: Feed) -> None:
        tokens, embedding = token_pointer(feed.tokens), ffi.from_buffer(feed.embedding)
        packed = (feed.sequence.index, tokens, len(feed.tokens), 0)
        is_causal = not self.options.picture_cells
        fields = (packed, feed.offset, embedding, len(feed.embedding), is_causal)
        check(lib.kb_context_decode_picture(self.pointer, ffi.new("kb_picture_feed *", fields)))
        self.model.files.check()


class Sequence:
    """Tokens at positions 0 to `n_past`, and runs that wait beyond it for their gaps to fill."""

    def __init__(self, context: Context, index: int) -> None:
        self.context = context
        self.index = index

    @property
    def n_past(self) -> int:
        return int(self._record().n_past)

    @property
    def lacks_checkpoint(self) -> bool:
        return bool(self._record().lacks_checkpoint)

    @property
    def window(self) -> list[range]:
        """The positions that have cells in a reduced window."""
        edges = array("i", call_for_bytes(lib.kb_sequence_window, *self._address))
        return list(map(range, edges[::2], edges[1::2]))

    @property
    def tokens(self) -> "array[int]":
        record = self._record()
        return array("i", ffi.buffer(record.tokens, 4 * record.n_past)[:] if record.n_past else b"")

    def shared_prefix(self, tokens: Items[int]) -> int:
        return common_prefix(self.tokens, tokens)

    def rearrange(self, keep: int, moves: Items[Run] = ()) -> None:
        """Keep a prefix, move later runs to their targets, and drop the rest."""
        packed = ffi.new("kb_run[]", list(moves))
        check(lib.kb_sequence_rearrange(*self._address, keep, packed, len(moves)))

    def ngram_draft(self, last: int, ngram: int, most: int) -> list[int]:
        """What followed the last time that these tokens and `last` ended in the same `ngram`."""
        drafts, count = ffi.new("int32_t[]", most), ffi.new("int32_t *", most)
        check(lib.kb_sequence_ngram_draft(*self._address, last, ngram, drafts, count))
        return list(drafts[0 : count[0]])

    def mtp_draft(self, last: int, most: int) -> list[int]:
        """What the model's own heads expect after these tokens and `last`."""
        drafts, count = ffi.new("int32_t[]", most), ffi.new("int32_t *", most)
        check(lib.kb_sequence_mtp_draft(*self._address, last, drafts, count))
        return list(drafts[0 : count[0]])

    def drop_drafts(self, count: int) -> None:
        """Take back the last tokens of the last batch."""
        check(lib.kb_sequence_drop_drafts(*self._address, count))

    def saved_size(self, part: Part, start: int = 0, stop: int = 0) -> int:
        size = ffi.new("size_t *")
        check(lib.kb_sequence_save(*self._address, part, start, stop, ffi.NULL, size))
        return int(size[0])

    def save(self, part: Part, start: int = 0, stop: int = 0) -> State:
        state = bytearray(self.saved_size(part, start, stop))
        size = ffi.new("size_t *", len(state))
        check(lib.kb_sequence_save(*self._address, part, start, stop, ffi.from_buffer(state), size))
        return state

    def restore_span(
        self, state: State, tokens: Items[int], position: int, run: Run, part: Part = Part.CELLS
    ) -> None:
        """Add one run of the span that was saved at `position`."""
        fields = (ffi.from_buffer(state), len(state), token_pointer(tokens), len(tokens), position)
        is_window = part is Part.WINDOW
        restore = lib.kb_sequence_restore_window if is_window else lib.kb_sequence_restore_span
        check(restore(*self._address, ffi.new("kb_span *", fields), run))

    def drop_window(self, start: int, stop: int) -> None:
        check(lib.kb_sequence_drop_window(*self._address, start, stop))

    def restore_checkpoint(self, state: State) -> None:
        """Where the context can shift, an empty one is the state of having read nothing."""
        data = ffi.from_buffer(state)
        check(lib.kb_sequence_restore_checkpoint(*self._address, data, len(state)))

    def carry_state(self) -> None:
        """Go on from the recurrent state as it is, though other text now precedes it."""
        check(lib.kb_sequence_carry_state(*self._address))

    @property
    def _address(self) -> tuple[Pointer, int]:
        return self.context.pointer, self.index

    def _record(self) -> Pointer:
        record = ffi.new("kb_sequence_record *")
        check(lib.kb_sequence_describe(*self._address, record))
        return record

"""A context and its sequences. One thread at a time may use them."""

from array import array
from collections.abc import Iterator
from collections.abc import Sequence as Items
from contextlib import contextmanager
from typing import NamedTuple

from koboldish.llama.align import Run, common_prefix, token_pointer
from koboldish.llama.binding import LlamaError, Pointer, call_for_bytes, check, ffi, lib
from koboldish.llama.limits import default_threads
from koboldish.llama.model import Dependent, Model, OutOfMemoryError, ran_out_of_memory
from koboldish.llama.options import ContextOptions

MAX_OUTPUTS = 64  # rows of logits in one batch
_RESTORE_CELLS = 256  # a span is restored whole before it is trimmed, also into a full context


class Feed(NamedTuple):
    sequence: "Sequence"
    tokens: Items[int]
    outputs: int = 0  # how many of the last tokens give logits


@contextmanager
def packed_context_options(options: ContextOptions, sequences: int) -> Iterator[Pointer]:
    """A kb_context_options, whose pointers hold inside the block."""
    fields = {
        "cells": options.size + _RESTORE_CELLS,
        "sequences": sequences,
        "batch_size": options.batch_size,
        "max_outputs": MAX_OUTPUTS,
        "threads": options.threads or default_threads(),
        "batch_threads": options.batch_threads,
        "kv_type": ffi.new("char[]", options.kv_type.encode()),
        "flash_attention": -1 if options.flash_attention is None else options.flash_attention,
        "reduced_window": options.reduced_window,
        "offload_kv": options.offload_kv,
        "rope_base": options.rope_base,
        "rope_scale": options.rope_scale,
    }
    yield ffi.new("kb_context_options *", fields)


class Context(Dependent):
    def __init__(self, model: Model, options: ContextOptions, sequences: int = 1) -> None:
        self.model = model
        self.options = options
        opened, info = ffi.new("kb_context **"), ffi.new("kb_context_info *")
        try:
            with packed_context_options(options, sequences) as packed:
                check(lib.kb_context_open(model.pointer, packed, opened, info))
        except LlamaError as error:
            raise (OutOfMemoryError if ran_out_of_memory(error) else LlamaError)(
                f"Cannot make a context of {options.size} tokens: {error}. "
                "Try a smaller --contextsize, or another --quantkv."
            ) from None
        super().__init__(model, opened[0], lib.kb_context_close)
        self.threads: int = info.threads
        self.max_span: int = info.max_span
        self.can_shift: bool = info.can_shift
        self.needs_checkpoints: bool = info.needs_checkpoints
        self.state_format: str = ffi.string(info.state_format).decode()
        self.sequences = [Sequence(self, index) for index in range(sequences)]

    def decode(self, feeds: Items[Feed]) -> list[list[bytes]]:
        """Decode one batch. Returns each feed's rows of float32 logits."""
        tokens = [token_pointer(feed.tokens) for feed in feeds]
        packed = [
            (feed.sequence.index, pointer, len(feed.tokens), feed.outputs)
            for feed, pointer in zip(feeds, tokens, strict=True)
        ]
        rows = ffi.new("const float *[]", MAX_OUTPUTS)
        check(lib.kb_context_decode(self.pointer, ffi.new("kb_feed[]", packed), len(feeds), rows))
        logits = (ffi.buffer(row, 4 * self.model.vocab_size)[:] for row in rows)
        return [[next(logits) for _ in range(feed.outputs)] for feed in feeds]


class Sequence:
    """Tokens at positions 0 to `n_past`, and runs that wait beyond it for their gaps to fill."""

    def __init__(self, context: Context, index: int) -> None:
        self.context = context
        self.index = index

    @property
    def n_past(self) -> int:
        return int(self._record().n_past)

    @property
    def shift_pending(self) -> bool:
        return bool(self._record().shift_pending)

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

    def guess(self, last: int, ngram: int, most: int) -> list[int]:
        """What followed the last time that these tokens and `last` ended in the same `ngram`."""
        guesses, count = ffi.new("int32_t[]", most), ffi.new("int32_t *", most)
        check(lib.kb_sequence_guess(*self._address, last, ngram, guesses, count))
        return list(guesses[0 : count[0]])

    def save_span(self, start: int, stop: int) -> bytes:
        return call_for_bytes(lib.kb_sequence_save_span, *self._address, start, stop)

    def restore_span(self, state: bytes, tokens: Items[int], position: int, run: Run) -> None:
        """Add one run of the span that was saved at `position`."""
        fields = (ffi.from_buffer(state), len(state), token_pointer(tokens), len(tokens), position)
        check(lib.kb_sequence_restore_span(*self._address, ffi.new("kb_span *", fields), run))

    def save_checkpoint(self) -> bytes:
        return call_for_bytes(lib.kb_sequence_save_checkpoint, *self._address)

    def restore_checkpoint(self, state: bytes) -> None:
        check(lib.kb_sequence_restore_checkpoint(*self._address, state, len(state)))

    @property
    def _address(self) -> tuple[Pointer, int]:
        return self.context.pointer, self.index

    def _record(self) -> Pointer:
        record = ffi.new("kb_sequence_record *")
        check(lib.kb_sequence_describe(*self._address, record))
        return record

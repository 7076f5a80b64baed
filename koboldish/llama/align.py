"""Finding the text that two token sequences share. Pure functions, computed in the shim."""

import struct
from array import array
from collections.abc import Sequence
from typing import NamedTuple

from koboldish.llama.binding import Pointer, call_for_bytes, ffi, lib

NO_TOKEN = -1  # matches nothing, not even itself


class Run(NamedTuple):
    source: int
    target: int
    length: int

    @property
    def source_end(self) -> int:
        return self.source + self.length

    @property
    def target_end(self) -> int:
        return self.target + self.length


def align(source: Sequence[int], target: Sequence[int], min_length: int) -> list[Run]:
    """The common prefix, however short, then runs of `min_length` or more, in target order.

    Runs may come from anywhere in `source`, but no two overlap on either side.
    """
    sides = (token_pointer(source), len(source), token_pointer(target), len(target))
    packed = call_for_bytes(lib.kb_align, *sides, min_length)
    return [Run(*fields) for fields in struct.iter_unpack("3i", packed)]


def common_prefix(first: Sequence[int], second: Sequence[int]) -> int:
    length = min(len(first), len(second))
    shared: int = lib.kb_common_prefix(token_pointer(first), token_pointer(second), length)
    return shared


def token_pointer(tokens: Sequence[int]) -> Pointer:
    """An `array` is passed as it is; anything else is copied."""
    return ffi.from_buffer("int32_t[]", tokens if isinstance(tokens, array) else array("i", tokens))

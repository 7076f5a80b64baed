"""Reading safetensors. The package of that name needs torch for bfloat16."""

import math
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from koboldish.errors import InvalidInputError
from koboldish.models.checkpoint.config import cannot_import
from koboldish.models.header import CUT_SHORT

STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
LARGEST_HEADER = 100_000_000  # the format's own limit


@dataclass(frozen=True)
class StoredTensor:
    file: Path
    offset: int
    dtype: str
    shape: tuple[int, ...]

    @property
    def size_in_bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(STORED_AS[self.dtype]).itemsize

    def read(self) -> NDArray[np.float32]:
        count = math.prod(self.shape)
        values = np.fromfile(self.file, STORED_AS[self.dtype], count, offset=self.offset)
        if self.dtype == "BF16":  # the upper half of a float32
            values = np.left_shift(values, 16, dtype=np.uint32).view(np.float32)
        return values.astype(np.float32, copy=False).reshape(self.shape)


class _Entry(msgspec.Struct):
    dtype: str
    shape: tuple[int, ...]
    data_offsets: tuple[int, int]


def list_tensors(file: Path) -> dict[str, StoredTensor]:
    damaged = InvalidInputError(f"{file} {CUT_SHORT}")
    with file.open("rb") as data:
        header_size = int.from_bytes(data.read(8), "little")
        try:
            header = msgspec.json.decode(data.read(min(header_size, LARGEST_HEADER)), type=dict)
            header.pop("__metadata__", None)
            entries = msgspec.convert(header, dict[str, _Entry])
        except ValueError:
            raise damaged from None
    tensors = {}
    for name, entry in entries.items():
        if entry.dtype not in STORED_AS:
            raise cannot_import(file, f"{name} is stored as {entry.dtype}")
        start, end = entry.data_offsets
        tensor = tensors[name] = StoredTensor(
            file, 8 + header_size + start, entry.dtype, entry.shape
        )
        if start < 0 or end - start != tensor.size_in_bytes:
            raise damaged
        if tensor.offset + tensor.size_in_bytes > file.stat().st_size:
            raise damaged
    return tensors

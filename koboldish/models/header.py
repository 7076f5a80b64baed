"""A quick look at a GGUF's header.

The gguf package's reader takes seconds on a large vocabulary, too long for every start.
"""

import mmap
import struct
from dataclasses import dataclass
from pathlib import Path

from koboldish.errors import InvalidInputError

Scalar = str | int | float | bool

NUMBER_FORMATS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
STRING, ARRAY = 8, 9
OLDER_FORMATS = (b"lmgg", b"fmgg", b"tjgg")
LENGTH = struct.Struct("<Q")
CUT_SHORT = "is cut short or damaged. Download it again."


@dataclass(frozen=True)
class Header:
    metadata: dict[str, Scalar]
    """Without the arrays."""
    tensor_count: int


def read_header(path: Path) -> Header:
    """Raises InvalidInputError unless `path` looks like a whole GGUF."""
    try:
        with path.open("rb") as file:
            start = file.read(64)
            if not start.startswith(b"GGUF"):
                raise InvalidInputError(f"{path} {_describe_other(start)}")
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                return _Reader(data).header()
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path}: {error.strerror}.") from None
    except _OtherVersionError as error:
        raise InvalidInputError(
            f"{path} is GGUF version {error}, and koboldish reads 2 and 3. Download another GGUF."
        ) from None
    except (struct.error, KeyError, OverflowError, EOFError):
        raise InvalidInputError(f"{path} {CUT_SHORT}") from None


def _describe_other(start: bytes) -> str:
    if b"GGUF".startswith(start):
        return CUT_SHORT
    if start.startswith(OLDER_FORMATS):
        return "is in the old GGML format. Download a GGUF of this model."
    if start.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer, not the model. Run `git lfs pull` in its folder."
    if start.lstrip().lower().startswith((b"<!doctype", b"<html")):
        return "is a web page, not a model. Use that page's download link."
    return "is not a GGUF model. Choose a .gguf file."


class _OtherVersionError(Exception):
    pass


class _Reader:
    def __init__(self, data: mmap.mmap) -> None:
        self._data = data
        self._at = len(b"GGUF")

    def header(self) -> Header:
        if (version := self._integer("I")) not in (2, 3):
            raise _OtherVersionError(version)
        tensor_count, key_count = self._integer("Q"), self._integer("Q")
        metadata: dict[str, Scalar] = {}
        for _ in range(key_count):
            key, kind = self._string(), self._integer("I")
            if kind == ARRAY:
                self._skip_array()
            else:
                metadata[key] = self._string() if kind == STRING else self._number(kind)
        # A cut inside the last tensor is left to llama.cpp, which knows each type's size.
        last_offset = max((self._tensor_offset() for _ in range(tensor_count)), default=-1)
        if self._at + last_offset >= len(self._data):
            raise EOFError
        return Header(metadata, tensor_count)

    def _tensor_offset(self) -> int:
        self._string()
        dimensions = self._integer("I")
        self._at += 8 * dimensions + 4
        return self._integer("Q")

    def _skip_array(self) -> None:
        kind, count = self._integer("I"), self._integer("Q")
        if kind != STRING:
            self._at += count * struct.calcsize(NUMBER_FORMATS[kind])
            return
        at, data, unpack = self._at, self._data, LENGTH.unpack_from
        for _ in range(count):
            at += 8 + unpack(data, at)[0]
        self._at = at

    def _string(self) -> str:
        length = self._integer("Q")
        self._at += length
        if self._at > len(self._data):
            raise EOFError
        return self._data[self._at - length : self._at].decode(errors="replace")

    def _number(self, kind: int) -> int | float:
        return self._unpack(NUMBER_FORMATS[kind])

    def _integer(self, code: str) -> int:
        return int(self._unpack(code))

    def _unpack(self, code: str) -> int | float:
        value: int | float = struct.unpack_from("<" + code, self._data, self._at)[0]
        self._at += struct.calcsize(code)
        return value

"""The cffi module, with its status codes as exceptions and its pointers as handles."""

import os
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, Self

from koboldish.errors import InvalidInputError, KoboldishError

Pointer = Any  # cffi has no static types

# Otherwise a failed assertion in llama.cpp starts a debugger.
os.environ.setdefault("GGML_NO_BACKTRACE", "1")

LIBRARY_FOLDER = Path(__file__).with_name("lib")
if hasattr(os, "add_dll_directory"):
    os.add_dll_directory(str(LIBRARY_FOLDER))

_shim = import_module("koboldish.llama._shim")
ffi: Any = _shim.ffi
lib: Any = _shim.lib


class LlamaError(KoboldishError):
    """llama.cpp failed at something that was rightly asked of it."""


def check(status: int) -> None:
    if status != lib.KB_OK:
        message = ffi.string(lib.kb_last_error()).decode(errors="replace").strip()
        raise (InvalidInputError if status == lib.KB_INVALID_INPUT else LlamaError)(message)


def call_for_bytes(function: Callable[..., int], *arguments: object) -> bytes:
    """Call a shim function whose last parameter receives a kb_bytes."""
    result = ffi.new("kb_bytes **")
    check(function(*arguments, result))
    return take_bytes(result[0])


def take_bytes(owned: Pointer) -> bytes:
    try:
        return bytes(ffi.buffer(lib.kb_bytes_data(owned), lib.kb_bytes_size(owned)))
    finally:
        lib.kb_bytes_free(owned)


def utf8(text: str) -> bytes:
    """Encode `text`, reading a lone surrogate as U+FFFD: clients cut emoji in half."""
    try:
        return text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


def show_log(shown: bool) -> None:
    """Let llama.cpp's own log through to standard error."""
    lib.kb_show_log(shown)


class Handle:
    """Owns one object of the shim, and frees it on `close`, after `with`, or when collected."""

    def __init__(self, pointer: Pointer, free: Callable[[Pointer], None]) -> None:
        self._pointer: Pointer | None = ffi.gc(pointer, free)

    @property
    def pointer(self) -> Pointer:
        if self._pointer is None:
            raise LlamaError(f"this {type(self).__name__} is closed")
        return self._pointer

    def close(self) -> None:
        """Frees it at once or, if another thread is in a call that uses it, as that returns."""
        self._pointer = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


check(lib.kb_start(os.fsencode(LIBRARY_FOLDER)))

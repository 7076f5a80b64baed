"""A loaded GGUF: its weights, vocabulary and metadata."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from weakref import WeakSet

from koboldish.errors import InvalidInputError, KoboldishError
from koboldish.llama.binding import (
    Handle,
    LlamaError,
    Pointer,
    call_for_bytes,
    check,
    ffi,
    lib,
    take_bytes,
    utf8,
)
from koboldish.llama.mapped_files import MappedFiles
from koboldish.llama.options import ModelOptions


class OutOfMemoryError(LlamaError):
    """A smaller share for the device, or a smaller context, may work."""


def ran_out_of_memory(error: KoboldishError) -> bool:
    """llama.cpp says so only in its log, and each back end in its own words."""
    pattern = r"(failed|unable) to alloc|alloc\w* .*failed|out ?of ?\w* ?memory|bad_alloc"
    return bool(re.search(pattern, str(error), re.IGNORECASE))


class Dependent(Handle):
    """A handle that points into a model. It closes with the model, and is freed before it."""

    def __init__(self, model: "Model", pointer: Pointer, free: Callable[[Pointer], None]) -> None:
        weights = model.pointer

        def free_before(pointer: Pointer, _weights: Pointer = weights) -> None:
            free(pointer)

        super().__init__(pointer, free_before)
        model.dependents.add(self)


@contextmanager
def packed_model_options(options: ModelOptions) -> Iterator[Pointer]:
    """A kb_model_options, whose pointers hold inside the block."""

    def lines(entries: Iterable[str]) -> Pointer:
        return ffi.new("char[]", utf8("\n".join(entries)))

    placement = options.placement
    fields = {
        "mmap": options.mmap,
        "mlock": options.mlock,
        "vocabulary_only": options.vocabulary_only,
        "repack": options.repack,
        "mtp": options.mtp,
        "overrides": lines(options.overrides),
        "devices": lines(placement.devices),
        "gpu_layers": placement.layers if placement.devices else 0,
        "tensor_split": ffi.new("float[]", [*placement.shares, *[0] * len(placement.devices)]),
        "tensor_places": lines(placement.tensor_places),
    }
    yield ffi.new("kb_model_options *", fields)


class Model(Handle):
    """Safe to share between threads."""

    def __init__(
        self,
        path: Path,
        options: ModelOptions | None = None,
        on_progress: Callable[[float], bool] | None = None,
    ) -> None:
        self.path = Path(path)
        self.options = options or ModelOptions()
        self.dependents: WeakSet[Handle] = WeakSet()  # closed before the weights go
        self.files = MappedFiles(self.path)
        self._open(on_progress)
        for adapter, strength in self.options.loras:
            self._add_lora(adapter, strength)

        info = ffi.new("kb_model_info *")
        check(lib.kb_model_describe(self.pointer, info))
        self.vocab_size: int = info.vocab_size
        self.trained_context: int = info.trained_context
        self.bos: int | None = info.bos if info.bos >= 0 else None
        self.adds_bos: bool = info.adds_bos
        causal = self.metadata.get(f"{self.architecture}.attention.causal") != "false"
        self.generates: bool = info.generates and causal
        infill = (info.infill_prefix, info.infill_suffix, info.infill_middle)
        self.infill_tokens: tuple[int, int, int] | None = infill if min(infill) >= 0 else None
        separator = info.infill_separator
        self.infill_separator: int | None = separator if separator >= 0 else None
        self._read_vocabulary()

    def close(self) -> None:
        for dependent in list(self.dependents):
            dependent.close()
        super().close()

    @cached_property
    def metadata(self) -> Mapping[str, str]:
        entries = call_for_bytes(lib.kb_model_metadata, self.pointer)
        fields = entries.decode(errors="replace").split("\0")
        return dict(zip(fields[:-1:2], fields[1::2], strict=True))

    @property
    def architecture(self) -> str:
        return self.metadata.get("general.architecture", "")

    @property
    def layers(self) -> int:
        """As llama.cpp counts them when it places them: the output is one."""
        return int(self.metadata.get(f"{self.architecture}.block_count", 0)) + 1

    @property
    def gpu_layers(self) -> int:
        placement = self.options.placement
        wanted = self.layers if placement.layers < 0 else placement.layers
        return min(wanted, self.layers) if placement.devices else 0

    def tokenize(
        self, text: str, *, add_bos: bool = False, parse_special: bool = True
    ) -> list[int]:
        data = utf8(text)
        packed = call_for_bytes(lib.kb_tokenize, self.pointer, data, len(data), parse_special)
        ids = memoryview(packed).cast("i")
        # In a long list, sharing the numbers saves four fifths of the memory.
        tokens = ids.tolist() if len(ids) < self.vocab_size else [self._ids[id] for id in ids]
        return self.with_bos(tokens) if add_bos else tokens

    def with_bos(self, tokens: list[int]) -> list[int]:
        """`tokens` after exactly one BOS, if this model wants one."""
        if not self.adds_bos or self.bos is None:
            return tokens
        start = next((at for at, token in enumerate(tokens) if token != self.bos), len(tokens))
        return [self.bos, *tokens[start:]]

    def detokenize(self, tokens: Iterable[int], *, special: bool = False) -> str:
        shown = (token for token in tokens if special or token not in self.control_tokens)
        return b"".join(map(self.piece, shown)).decode(errors="replace")

    def piece(self, token: int) -> bytes:
        """The bytes that a token stands for, which may be part of a character."""
        if not 0 <= token < self.vocab_size:
            last = self.vocab_size - 1
            raise InvalidInputError(f"token id {token} is not in this model; use 0 to {last}")
        return self.pieces[token]

    def check_draft(self, draft: "Model") -> None:
        """Raise unless `draft` can draft this model's tokens."""
        check(lib.kb_model_check_draft(self.pointer, draft.pointer))

    @cached_property
    def _ids(self) -> list[int]:
        return list(range(self.vocab_size))

    def _open(self, on_progress: Callable[[float], bool] | None) -> None:
        def report(fraction: float, _: object) -> bool:
            return on_progress is None or on_progress(fraction)

        callback = ffi.callback("bool(float, void *)", report)
        opened = ffi.new("kb_model **")
        try:
            with packed_model_options(self.options) as options:
                options.on_progress = callback
                check(lib.kb_model_open(os.fsencode(self.path), options, opened))
        except KoboldishError as error:
            cause = f"Cannot load {self.path}: {error}."
            if ran_out_of_memory(error):
                raise OutOfMemoryError(f"{cause} Choose a smaller model.") from None
            if " --override" in str(error):
                raise
            raise InvalidInputError(f"{cause} Download it again or choose another model.") from None
        super().__init__(opened[0], lib.kb_model_close)

    def _add_lora(self, adapter: Path, strength: float) -> None:
        try:
            check(lib.kb_model_add_lora(self.pointer, os.fsencode(adapter), strength))
        except InvalidInputError as error:
            self.close()
            raise InvalidInputError(
                f"Cannot load the LoRA {adapter}: {error}. Use a GGUF adapter made for this model."
            ) from None

    def _read_vocabulary(self) -> None:
        joined = ffi.new("kb_bytes **")
        ends = ffi.new("uint32_t[]", self.vocab_size)
        flags = ffi.new("uint8_t[]", self.vocab_size)
        check(lib.kb_model_vocabulary(self.pointer, joined, ends, flags))
        text = take_bytes(joined[0])
        self.pieces: list[bytes] = [text[start:end] for start, end in pairwise([0, *ends])]
        flagged = [(token, flag) for token, flag in enumerate(flags) if flag]
        self.control_tokens = frozenset(t for t, flag in flagged if flag & lib.KB_TOKEN_CONTROL)
        self.end_tokens = frozenset(t for t, flag in flagged if flag & lib.KB_TOKEN_END)

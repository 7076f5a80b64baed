"""A loaded GGUF: its weights, vocabulary and metadata."""

import os
from array import array
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from weakref import WeakSet

from koboldish.errors import InvalidInputError
from koboldish.llama.binding import Handle, call_for_bytes, check, ffi, lib, take_bytes, utf8
from koboldish.llama.options import ModelOptions


class Model(Handle):
    """Safe to share between threads, until it is closed."""

    def __init__(
        self,
        path: Path,
        options: ModelOptions | None = None,
        on_progress: Callable[[float], bool] | None = None,
    ) -> None:
        self.path = Path(path)
        self.options = options or ModelOptions()
        self.dependents: WeakSet[Handle] = WeakSet()  # closed before the weights go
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

    def tokenize(
        self, text: str, *, add_bos: bool = False, parse_special: bool = True
    ) -> list[int]:
        data = utf8(text)
        packed = call_for_bytes(lib.kb_tokenize, self.pointer, data, len(data), parse_special)
        tokens = array("i", packed).tolist()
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
        """Raise unless `draft` can guess this model's tokens."""
        check(lib.kb_model_check_draft(self.pointer, draft.pointer))

    def _open(self, on_progress: Callable[[float], bool] | None) -> None:
        def report(fraction: float, _: object) -> bool:
            return on_progress is None or on_progress(fraction)

        overrides = ffi.new("char[]", utf8("\n".join(self.options.overrides)))
        callback = ffi.callback("bool(float, void *)", report)
        options = {
            "mmap": self.options.mmap,
            "mlock": self.options.mlock,
            "vocabulary_only": self.options.vocabulary_only,
            "overrides": overrides,
            "on_progress": callback,
        }
        opened = ffi.new("kb_model **")
        try:
            path = os.fsencode(self.path)
            check(lib.kb_model_open(path, ffi.new("kb_model_options *", options), opened))
        except InvalidInputError as error:
            raise InvalidInputError(
                f"Cannot load {self.path}: {error}. Download it again or choose another model."
            ) from None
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

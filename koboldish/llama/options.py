"""How to load a model and size its context."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    mmap: bool = True
    mlock: bool = False
    vocabulary_only: bool = False
    loras: tuple[tuple[Path, float], ...] = ()  # each adapter with its strength
    overrides: tuple[str, ...] = ()  # GGUF metadata, each as key=type:value


@dataclass(frozen=True, kw_only=True)
class ContextOptions:
    size: int = 8192
    batch_size: int = 512
    threads: int = 0  # 0: one for each physical core
    batch_threads: int = 0  # 0: as many as `threads`
    kv_type: str = "f16"  # a ggml type name
    flash_attention: bool | None = None  # None: wherever the device has it
    reduced_window: bool = False  # a sliding-window model keeps only its window
    rope_base: float = 0  # 0: the model's own
    rope_scale: float = 0

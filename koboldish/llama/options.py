"""How to load a model and size its context."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Placement:
    """Which devices hold which weights. The CPU has the rest."""

    devices: tuple[str, ...] = ()
    layers: int = -1  # counted from the output; negative: all
    shares: tuple[float, ...] = ()  # of each device; none: by their free memory
    tensor_places: tuple[str, ...] = ()  # each as pattern=device


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    placement: Placement = Placement()
    mmap: bool = True
    mlock: bool = False
    vocabulary_only: bool = False
    repack: bool = True  # copy weights into the CPU's fastest layout
    mtp: bool = False  # load its multi-token prediction heads
    loras: tuple[tuple[Path, float], ...] = ()  # each adapter with its strength
    overrides: tuple[str, ...] = ()  # GGUF metadata, each as key=type:value


@dataclass(frozen=True, kw_only=True)
class ContextOptions:
    size: int = 8192
    batch_size: int = 512
    threads: int = 0  # 0: one for each physical performance core that the process may use
    batch_threads: int = 0  # 0: as many as `threads`
    kv_type: str = "f16"  # a ggml type name
    flash_attention: bool | None = None  # None: wherever the device has it
    # Whether a sliding-window model keeps only its window. None: if it can still splice then.
    reduced_window: bool | None = None
    offload_kv: bool = True  # the KV cache goes to the devices that hold its layers
    rope_base: float = 0  # 0: the model's own
    rope_scale: float = 0
    picture_cells: int = 0  # the most in a chunk, if a picture's cells all see each other
    mtp_drafts: int = 0  # the most tokens that the heads draft at a time, if they are loaded


@dataclass(frozen=True, kw_only=True)
class ProjectorOptions:
    device: str = ""  # none: the CPU
    threads: int = 0
    flash_attention: bool | None = None
    longest_side: int = 1024  # in pixels; a larger picture is scaled down
    min_tokens: int = -1  # for a picture, where that can vary. Negative: the projector's own
    max_tokens: int = -1

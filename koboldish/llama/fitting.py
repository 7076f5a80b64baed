"""llama.cpp's estimates of the memory that a model needs, and of how much its devices can hold."""

import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from koboldish.llama.binding import check, ffi, lib, take_bytes
from koboldish.llama.context import packed_context_options
from koboldish.llama.model import packed_model_options
from koboldish.llama.options import ContextOptions, ModelOptions, Placement, ProjectorOptions
from koboldish.llama.projector import packed_projector_options


class MemoryUse(NamedTuple):
    """Of weights, KV cache and working buffers."""

    device_bytes: int
    host_bytes: int

    def __str__(self) -> str:
        return f"{self.device_bytes} {self.host_bytes}"


def measure(
    path: Path,
    options: ModelOptions,
    context: ContextOptions,
    sequences: int,
    projector: tuple[Path, ProjectorOptions] | None = None,
) -> MemoryUse:
    sizes = ffi.new("size_t[2]")
    with (
        packed_model_options(options) as model_options,
        packed_context_options(context, sequences) as context_options,
    ):
        check(lib.kb_measure(os.fsencode(path), model_options, context_options, sizes, sizes + 1))
    more = measure_projector(*projector) if projector else MemoryUse(0, 0)
    return MemoryUse(sizes[0] + more.device_bytes, sizes[1] + more.host_bytes)


def has_mtp_heads(path: Path, options: ModelOptions) -> bool:
    """Whether llama.cpp would load any. Metadata may promise heads that it cannot run, or lacks."""
    small = ContextOptions(size=256, batch_size=16)
    plain, whole = (measure(path, replace(options, mtp=mtp), small, 1) for mtp in (False, True))
    return sum(whole) > sum(plain)


def measure_projector(path: Path, options: ProjectorOptions) -> MemoryUse:
    """Nothing, if it cannot be made out."""
    memory = ffi.new("kb_projector_memory *")
    with packed_projector_options(options) as packed:
        check(lib.kb_projector_measure(os.fsencode(path), packed, memory))
    return MemoryUse(memory.device_bytes, memory.host_bytes)


def fit(
    path: Path,
    options: ModelOptions,
    context: ContextOptions,
    sequences: int,
    margin_bytes: int,
    draft: Path | None = None,
    projector_bytes: int = 0,  # on the first device
) -> Placement | None:
    """None if nothing fits, or if the options already settle too much to adjust."""
    shares = ffi.new("float[]", len(options.placement.devices))
    fitting = ffi.new("kb_fitting *", {"tensor_split": shares})
    paths = os.fsencode(path), os.fsencode(draft or "")
    with (
        packed_model_options(options) as model_options,
        packed_context_options(context, sequences) as context_options,
    ):
        margins = margin_bytes, projector_bytes
        check(lib.kb_fit(*paths, model_options, context_options, margins, fitting))
    places = take_bytes(fitting.tensor_places).decode().splitlines()
    if not fitting.fits:
        return None
    return replace(
        options.placement,
        layers=fitting.gpu_layers,
        shares=tuple(shares),
        tensor_places=tuple(places),
    )

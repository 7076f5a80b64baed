"""Which devices the settings ask for, of those that there are."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from koboldish.errors import InvalidInputError
from koboldish.llama.devices import Device, local_gpus, why_no_gpu
from koboldish.settings.declared import Settings

log = logging.getLogger(__name__)

# Besides a GPU's number. mmq and nommq choose kernels, which llama.cpp now does by itself.
_CUDA_WORDS = ("normal", "all", "lowvram", "rowsplit", "mmq", "nommq")


class Choice(NamedTuple):
    devices: list[Device]
    why_none: str = ""


def choose_devices(
    settings: Settings, gpus: Sequence[Device], workers: Sequence[Device] = ()
) -> Choice:
    """Workers come first, as in llama.cpp, so that the output layer stays on this machine."""
    if settings.device.lower() == "none":
        return Choice([], "--device is none")
    if settings.device:
        return Choice(_narrowed(settings, _named(settings.device.split(","), [*workers, *gpus])))
    if settings.usecpu:
        return Choice([*workers], "--usecpu says so")
    chosen = _narrowed(settings, _asked_for(settings, gpus) or _best(gpus))
    if chosen or workers:
        return Choice([*workers, *chosen])
    return Choice([], why_no_gpu() or "this build has no GPU back end")


def gpu_bytes(settings: Settings) -> int:
    """The memory that this machine's GPUs add to its RAM."""
    gpus = [] if settings.usecpu else _best(local_gpus())
    return sum(gpu.total_bytes for gpu in gpus if not gpu.is_integrated and gpu.backend != "MTL")


def _asked_for(settings: Settings, gpus: Sequence[Device]) -> list[Device]:
    """Empty also if that back end has no GPU: a config may come from another machine."""
    if settings.usecuda is not None:
        backend, numbers = "CUDA", _cuda_numbers(settings.usecuda)
    elif settings.usevulkan is not None:
        backend, numbers = "Vulkan", list(map(str, settings.usevulkan))
    else:
        return []
    own = [gpu for gpu in gpus if gpu.backend == backend]
    if not own:
        reason = why_no_gpu([backend]) or f"this build has no {backend} back end"
        log.warning("Ignoring --use%s: %s.", backend.lower(), reason)
        return []
    return _named([backend + number for number in numbers], own) or _best(own)


def _cuda_numbers(words: Sequence[str | int]) -> list[str]:
    numbers = [str(word) for word in words if word not in _CUDA_WORDS]
    if odd := [word for word in numbers if not word.isdigit()]:
        raise InvalidInputError(
            f"--usecuda takes a GPU's number or lowvram, not {odd[0]!r}. See --help."
        )
    return numbers


def _named(names: Sequence[str], devices: Sequence[Device]) -> list[Device]:
    known = {device.name.lower(): device for device in devices}
    try:
        return list(dict.fromkeys(known[name.strip().lower()] for name in names))
    except KeyError as error:
        others = f"Use one of {', '.join(device.name for device in devices)}." if devices else ""
        advice = others or "There is only the CPU; --listdevices says why."
        raise InvalidInputError(f"There is no device {error}. {advice}") from None


def _best(gpus: Sequence[Device]) -> list[Device]:
    """Each card once, under its first back end. Integrated ones only where there is no other."""
    cards: dict[str, Device] = {}
    for gpu in gpus:
        cards.setdefault(gpu.hardware or gpu.name, gpu)
    dedicated = [gpu for gpu in cards.values() if not gpu.is_integrated]
    return dedicated or [gpu for gpu in cards.values() if gpu.backend == gpus[0].backend]


def _narrowed(settings: Settings, gpus: list[Device]) -> list[Device]:
    index = max(settings.maingpu, 0)
    if not gpus or settings.splitmode != "none":
        if gpus and index:
            log.warning("Ignoring --maingpu, which needs --splitmode none.")
        return gpus
    if index >= len(gpus):
        raise InvalidInputError(f"--maingpu is {index}, but the last GPU is {len(gpus) - 1}.")
    return [gpus[index]]

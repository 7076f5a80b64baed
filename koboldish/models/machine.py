"""Whether a model of some size suits this machine. An estimate: it reads no model."""

from dataclasses import dataclass
from enum import StrEnum

GB = 10**9
_WORKING_SHARE = 1.15  # the KV cache of a default context grows with the model
_WORKING_BYTES = GB // 2
_SHARE_FOR_THE_SYSTEM = 0.3
_MOST_FOR_THE_SYSTEM = 8 * GB


class Fit(StrEnum):
    GPU = "gpu"
    FITS = "fits"
    TIGHT = "tight"
    TOO_LARGE = "too large"


@dataclass(frozen=True)
class Machine:
    memory_bytes: int
    gpu_bytes: int = 0

    def fit(self, size_bytes: int) -> Fit:
        needed = size_bytes * _WORKING_SHARE + _WORKING_BYTES
        total = self.memory_bytes + self.gpu_bytes
        if needed <= self.gpu_bytes:
            return Fit.GPU
        if needed <= total - min(self.memory_bytes * _SHARE_FOR_THE_SYSTEM, _MOST_FOR_THE_SYSTEM):
            return Fit.FITS
        return Fit.TIGHT if needed <= total else Fit.TOO_LARGE

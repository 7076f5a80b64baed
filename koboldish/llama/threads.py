"""How many threads to run while other programs want the processor too.

llama.cpp's threads meet thousands of times a token. If one has to wait for a core, all do.
"""

import math
import time
from operator import sub
from typing import NamedTuple

import psutil

from koboldish.llama.limits import allowed_cpus, default_threads

_SAMPLE_SECONDS = 0.125  # systems count processor time in ticks of up to 16 ms
_SECOND_LOOK_SECONDS = 0.05
_PASSING_SECONDS = 1  # a load that is gone by then was only a client at work on its request
# Time that we could have had: background work yields to us, and a hypervisor's is no core's fault.
_AVAILABLE = ("idle", "iowait", "nice", "steal")
_MEASURING_ERROR = 0.15


def threads_for(free_cores: float, most: int) -> int:
    """Sharing a core stalls all threads for the other's part of it. Leaving it costs one thread."""
    worth_sharing = max(0.8 / most, _MEASURING_ERROR)
    return max(1, min(most, math.floor(free_cores + worth_sharing)))


class _Sample(NamedTuple):
    moment: float
    unused_seconds: float
    own_seconds: float


def _sample() -> _Sample:
    allowed = allowed_cpus()
    unused = sum(
        getattr(times, name, 0.0)
        for cpu, times in enumerate(psutil.cpu_times(percpu=True))
        for name in _AVAILABLE
        if allowed is None or cpu in allowed
    )
    return _Sample(time.monotonic(), unused, time.process_time())


class AutomaticThreads:
    def __init__(self) -> None:
        self._most = self._count = default_threads()
        self._last = _sample()
        self._woke = -math.inf

    def count(self) -> int:
        """For the load since it was last measured."""
        if time.monotonic() - self._last.moment >= _SAMPLE_SECONDS:
            was_idle = self._measure()
            # What ran while we were idle may have ended, and a whole batch is about to be read.
            if was_idle and self._count < self._most:
                time.sleep(_SECOND_LOOK_SECONDS)
                self._measure()
                self._woke = self._last.moment
        return self._count

    def may_soon_rise(self) -> bool:
        """Whether the count is down for a load that has been seen only briefly."""
        return self.count() < self._most and self._last.moment - self._woke < _PASSING_SECONDS

    def _measure(self) -> bool:
        """Sets the count, and says whether this process has been mostly idle."""
        before, self._last = self._last, _sample()
        seconds, unused, own = map(sub, self._last, before)
        self._count = threads_for((unused + own) / seconds, self._most)
        return bool(own < seconds / 4)

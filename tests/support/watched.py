"""An engine whose logits can be held against those of a cold run."""

import asyncio
from dataclasses import dataclass, field, replace

import numpy as np

from koboldish.engine.engine import Engine
from koboldish.engine.options import CacheOptions, CheckOptions, EngineOptions
from koboldish.llama.context import Context, Feed
from koboldish.llama.options import ContextOptions
from koboldish.llama.sampler import Sampler
from tests.support.server import wait_until

PLENTY = 1 << 30


def options(size=640, *, context=None, cache=None, **engine):
    return EngineOptions(
        context=ContextOptions(**{"size": size, "batch_size": 128, "threads": 1} | (context or {})),
        cache=CacheOptions(**{"ram_bytes": PLENTY, "disk_bytes": PLENTY} | (cache or {})),
        **{"idle_seconds": 3600, "checks": CheckOptions(while_idle=False)} | engine,
    )


@dataclass
class Trace:
    """What one reply's sampler was given."""

    seed: int
    prompt: list = field(default_factory=list)
    steps: list = field(default_factory=list)  # (the reply so far, the logits after it)


class WatchedSampler(Sampler):
    def __init__(self, model, settings):
        super().__init__(model, settings)
        self.trace, self._reply = Trace(self.seed), []

    def start(self, prompt):
        self.trace.prompt = list(prompt)
        super().start(prompt)

    def sample(self, logits, *rest):
        self.trace.steps.append((list(self._reply), np.frombuffer(logits, np.float32)))
        token = super().sample(logits, *rest)
        self._reply.append(token.id)
        return token

    def rewind(self, count):
        del self._reply[-count:]
        super().rewind(count)


class WatchedEngine(Engine):
    def __init__(self, model, engine_options=None, draft=None, projector=None):
        self.traces = []
        super().__init__(model, engine_options or options(), draft, projector)

    def _new_sampler(self, settings):
        sampler = WatchedSampler(self.model, settings)
        self.traces.append(sampler.trace)
        return sampler

    def await_idle_reads(self):
        asyncio.run(self._call(lambda: None))  # a client hears of the end before it is recorded
        wait_until(lambda: not self._cache.doubted and not (self._draft and self._draft.behind))

    def drift(self, trace=None, step=-1):
        trace = trace or self.traces[-1]
        reply, logits = trace.steps[step]
        return drift(logits, cold_logits(self.model, self.options.context, trace.prompt + reply))


def drift(logits, cold):
    """How far logits are from a cold run's, as a share of their spread."""
    return float(np.std(logits - cold) / np.std(cold))


def cold_logits(model, context_options, tokens):
    size = context_options.batch_size
    with Context(model, replace(context_options, reduced_window=False)) as context:
        for start in range(0, len(tokens), size):
            [[row]] = context.decode([Feed(context.sequences[0], tokens[start : start + size], 1)])
    return np.frombuffer(row, np.float32)

"""How long a real model would take over a turn's new tokens, deep in a long chat."""

import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

from bench.shapes import SHAPES, write_shape
from koboldish.llama.align import Run
from koboldish.llama.context import Context, Feed, Part
from koboldish.llama.model import Model
from koboldish.llama.options import ContextOptions

_LAYERS = {"nemo-12b": 4, "gemma3-12b": 6, "qwen3.5-9b": 4}  # each kind, in its true proportion
_SPAN = 64


def real_wait(name: str, depth: int, new_tokens: int) -> float:
    """Times a few layers of full size, and scales up. The output layer is left out."""
    options = ContextOptions(size=depth + _SPAN + 3 * new_tokens, reduced_window=False)
    with (
        tempfile.TemporaryDirectory() as folder,
        Model(write_shape(Path(folder), name, full_size=True, layers=_LAYERS[name])) as model,
        Context(model, options) as context,
    ):
        sequence, tokens = context.sequences[0], list(range(100, 100 + _SPAN))
        context.decode([Feed(sequence, tokens, outputs=1)])
        span = sequence.save(Part.CELLS, 0, _SPAN)
        while sequence.n_past < depth:  # reading it all would take an hour
            sequence.restore_span(span, tokens, 0, Run(0, sequence.n_past, _SPAN))
        if sequence.lacks_checkpoint:
            sequence.carry_state()
        context.apply_shifts()
        seconds = []
        for _ in range(3):
            started = perf_counter()
            for start in range(0, new_tokens, options.batch_size):
                count = min(new_tokens - start, options.batch_size)
                context.decode([Feed(sequence, [100] * count, outputs=1)])
            seconds.append(perf_counter() - started)
    return median(seconds) * SHAPES[name][1] / _LAYERS[name]

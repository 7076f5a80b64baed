"""Times one layer of attention, stock and patched: python -m tests.kernels.timing"""

import os
import time
from ctypes import c_size_t

import numpy as np

from buildtools.llama_cpp import native_cpu_module
from koboldish.llama.binding import LIBRARY_FOLDER
from tests.support.ggml_attention import Cpu, Ggml, Graph, Type

CELLS = 3072
# K/V heads, query heads for each, head size, cache type, tokens
SHAPES = [
    *((3, 3, 64, Type.F16, tokens) for tokens in (1, 5, 32, 256)),
    *((3, 3, 64, Type.Q8_0, tokens) for tokens in (1, 32)),
    *((5, 3, 64, Type.F16, tokens) for tokens in (1, 32)),
    (8, 4, 128, Type.F16, 1),
]


def load(ggml, *, patched):
    registry = ggml.backend_load(os.fsencode(native_cpu_module(patched=patched)))
    return Cpu(ggml, ggml.backend_reg_dev_get(registry, c_size_t(0)))


def milliseconds(cpus, kv_heads, group, size, kind, tokens):
    random = np.random.default_rng(0)
    q = random.standard_normal((1, tokens, group * kv_heads, size), np.float32)
    cache = random.standard_normal((1, CELLS, kv_heads, size), np.float32)
    hidden = np.arange(CELLS) > np.arange(CELLS - tokens, CELLS)[:, None]
    # As in a model, the layers together do not fit the processor's cache.
    layers = max(1, 6000 // (kv_heads * size * tokens))
    with Graph(cpus[0].ggml, megabytes=300) as graph:
        mask = graph.tensor(np.where(hidden, -np.inf, 0).astype(np.float32), Type.F16)
        rows = graph.tensor(np.arange(CELLS, dtype=np.int32)[None], Type.I32)
        for _ in range(layers):
            k, v = graph.heads(cache, kind), graph.heads(cache, kind)
            graph.attention(graph.heads(q, Type.F32), k, v, mask, rows, None, size**-0.5)
        runs = [[seconds(cpu, graph) for cpu in cpus] for _ in range(5)]
    return np.min(runs, axis=0) * 1000 / layers


def seconds(cpu, graph):
    start = time.thread_time()
    cpu.compute(graph.pointer, threads=1, stock=False)
    return time.thread_time() - start


def main():
    ggml = Ggml(LIBRARY_FOLDER)
    cpus = [load(ggml, patched=False), load(ggml, patched=True)]
    for shape in SHAPES:
        kv_heads, group, size, kind, tokens = shape
        stock, patched = milliseconds(cpus, *shape)
        print(
            f"{kv_heads * group}/{kv_heads} heads of {size}, {kind.name}, {tokens} tokens: "
            f"stock {stock:.2f} ms, patched {patched:.2f} ms, {stock / patched:.1f}x"
        )


if __name__ == "__main__":
    main()

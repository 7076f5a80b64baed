"""The patched RoPE against its definition."""

import numpy as np
import pytest

from tests.support.ggml import Graph, Type

NEIGHBOURS, HALVES = 0, 2  # ggml's NORMAL and NEOX
BASE = 10_000


@pytest.mark.parametrize(("kind", "tolerance"), [(Type.F16, 4e-3), (Type.F32, 5e-4)])
@pytest.mark.parametrize("pairing", [NEIGHBOURS, HALVES])
@pytest.mark.parametrize(("size", "rotated"), [(128, 128), (256, 64), (80, 20), (46, 46), (8, 6)])
def test_keys_turn_in_place_by_their_distances(cpu, kind, tolerance, pairing, size, rotated):
    distances = np.array([-70, -70, -70, 0, 0, 33, -70], np.int32)
    keys = np.random.default_rng(0).standard_normal((7, 3, size)).astype(np.float16)
    pairs = np.arange(rotated // 2)
    first = 2 * pairs if pairing == NEIGHBOURS else pairs
    second = first + (1 if pairing == NEIGHBOURS else rotated // 2)
    expected = keys.astype(np.float64)
    angles = distances[:, None, None] * BASE ** (-2 * pairs / rotated)
    turns = np.cos(angles) + 1j * np.sin(angles)
    turned = (expected[..., first] + 1j * expected[..., second]) * turns
    expected[..., first], expected[..., second] = turned.real, turned.imag
    with Graph(cpu.ggml, megabytes=4) as graph:
        tensors = graph.tensor(keys.astype(np.float32), kind), graph.tensor(distances, Type.I32)
        result = graph.rope(*tensors, rotated, pairing)
        cpu.compute(graph.pointer, threads=2, stock=False)
        np.testing.assert_allclose(graph.take(result), expected.ravel(), rtol=0, atol=tolerance)

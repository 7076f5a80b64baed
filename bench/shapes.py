"""Random-weight models with the cache geometry of those that people run, and little compute."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import gguf
import numpy as np
from numpy.typing import NDArray

from tests.support.tiny import add_vocabulary, write_out

_NARROW = 64
_Q4_K = gguf.GGMLQuantizationType.Q4_K
_STATE, _KEY_HEADS, _VALUE_HEADS, _KERNEL = 128, 16, 32, 4  # of Qwen3.5's recurrent layers

Metadata = dict[str, int | float | list[int]]
Tensors = dict[str, tuple[int, ...]]

# The architecture, layers, KV heads, head size and further metadata of each.
SHAPES: dict[str, tuple[str, int, int, int, Metadata]] = {
    "nemo-12b": ("llama", 40, 8, 128, {}),
    "gemma3-12b": ("gemma3", 48, 8, 256, {"attention.sliding_window": 1024}),
    "qwen3.5-9b": (
        "qwen35",
        32,
        4,
        256,
        {
            "rope.dimension_count": 64,
            "rope.dimension_sections": [11, 11, 10, 0],
            "ssm.conv_kernel": _KERNEL,
            "ssm.inner_size": _STATE * _VALUE_HEADS,
            "ssm.state_size": _STATE,
            "ssm.time_step_rank": _VALUE_HEADS,
            "ssm.group_count": _KEY_HEADS,
        },
    ),
}
# The width, feed-forward width and query heads of the real models.
_FULL_SIZES = {
    "nemo-12b": (5120, 14336, 32),
    "gemma3-12b": (3840, 15360, 16),
    "qwen3.5-9b": (4096, 12288, 16),
}


class _Sizes(NamedTuple):
    width: int
    hidden: int
    queries: int
    keys: int
    head: int


def yarn(architecture: str, original_context: int = 8192) -> tuple[str, ...]:
    """Overrides that stretch a model four times, as the 128K files of Qwen are."""
    values = ("type=str:yarn", "factor=float:4", f"original_context_length=int:{original_context}")
    return tuple(f"{architecture}.rope.scaling.{value}" for value in values)


def write_shape(folder: Path, name: str, *, full_size: bool = False, layers: int = 0) -> Path:
    """With `full_size` it also has the real model's compute, in Q4_K, but a small vocabulary."""
    architecture, all_layers, heads, head_size, further = SHAPES[name]
    layers = layers or all_layers
    width, hidden, query_heads = _FULL_SIZES[name] if full_size else (_NARROW, _NARROW, heads)
    path = folder / f"{name}.gguf"
    writer = gguf.GGUFWriter(path, architecture)
    metadata: Metadata = {
        "block_count": layers,
        "context_length": 131072,
        "embedding_length": width,
        "feed_forward_length": hidden,
        "attention.head_count": query_heads,
        "attention.head_count_kv": heads,
        "attention.key_length": head_size,
        "attention.value_length": head_size,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "rope.freq_base": 1e6,
    }
    for key, value in (metadata | further).items():
        add = {int: writer.add_uint32, float: writer.add_float32, list: writer.add_array}
        add[type(value)](f"{architecture}.{key}", value)  # type: ignore[operator]
    tokens = add_vocabulary(writer)
    tensors: Tensors = {"token_embd.weight": (len(tokens), width), "output_norm.weight": (width,)}
    sizes = _Sizes(width, hidden, query_heads * head_size, heads * head_size, head_size)
    for layer in range(layers):
        parts = _layer(architecture, layer, sizes)
        tensors |= {f"blk.{layer}.{part}": shape for part, shape in parts.items()}
    rng = np.random.default_rng(1)
    for tensor, shape in tensors.items():
        if len(shape) == 1:
            writer.add_tensor(tensor, np.full(shape, -0.1 if "ssm_a" in tensor else 1, np.float32))
        elif full_size and shape[1] % 256 == 0 and "token_embd" not in tensor:
            writer.add_tensor(tensor, _random_q4_k(*shape), raw_dtype=_Q4_K)
        else:
            data = rng.normal(0, 0.3 / shape[-1] ** 0.5, shape).astype(np.float32)
            writer.add_tensor(tensor, data.astype(np.float16) if data.size > 2**16 else data)
    writer.add_tensor("output.weight", _speaking_words(tokens, width))
    write_out(writer)
    return path


@cache  # layers share their weights, so that writing 7 GB takes little memory
def _random_q4_k(rows: int, columns: int) -> NDArray[np.uint8]:
    size, block_bytes = gguf.GGML_QUANT_SIZES[_Q4_K]
    rng = np.random.default_rng(2)
    blocks = rng.integers(0, 256, (rows, columns // size, block_bytes), np.uint8)
    step = 0.001 / columns**0.5
    blocks[..., :4] = np.array([step, 7.5 * step], np.float16).view(np.uint8)  # so the mean is 0
    return blocks.reshape(rows, -1)


def _speaking_words(tokens: list[str], width: int) -> NDArray[np.float16]:
    """An output layer whose likeliest tokens begin words, so that a reply tokenizes as written."""
    weights = np.random.default_rng(3).normal(0, 0.3 / width**0.5, (len(tokens), width))
    weights[[not (token.startswith("Ġ") and token[1:]) for token in tokens]] = 0
    return weights.astype(np.float16)


def _layer(architecture: str, layer: int, sizes: _Sizes) -> Tensors:
    width, hidden, inner, kv_width, head_size = sizes
    norms = {
        "llama": ("attn", "ffn"),
        "gemma3": ("attn", "ffn", "post_attention", "post_ffw"),
        "qwen35": ("attn", "post_attention"),
    }
    weights: Tensors = {f"{norm}_norm": (width,) for norm in norms[architecture]}
    weights |= {"ffn_gate": (hidden, width), "ffn_up": (hidden, width), "ffn_down": (width, hidden)}
    others: Tensors = {}
    if architecture == "qwen35" and layer % 4 != 3:
        values, mixed = _STATE * _VALUE_HEADS, _STATE * (2 * _KEY_HEADS + _VALUE_HEADS)
        weights |= {"attn_qkv": (mixed, width), "attn_gate": (values, width)}
        weights |= {"ssm_conv1d": (mixed, _KERNEL), "ssm_out": (width, values)}
        weights |= {"ssm_alpha": (_VALUE_HEADS, width), "ssm_beta": (_VALUE_HEADS, width)}
        weights |= {"ssm_norm": (_STATE,)}
        others = {"ssm_dt.bias": (_VALUE_HEADS,), "ssm_a": (_VALUE_HEADS,)}
    else:
        queries = 2 * inner if architecture == "qwen35" else inner  # half of them are gates
        weights |= {"attn_q": (queries, width), "attn_output": (width, inner)}
        weights |= {"attn_k": (kv_width, width), "attn_v": (kv_width, width)}
        if architecture != "llama":
            weights |= {"attn_q_norm": (head_size,), "attn_k_norm": (head_size,)}
    return {f"{name}.weight": shape for name, shape in weights.items()} | others

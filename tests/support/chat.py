"""Replies as real model families write them, and GGUFs that the chat tests need."""

from contextlib import closing
from typing import NamedTuple

import gguf
import numpy as np

WEATHER = {
    "name": "get_weather",
    "description": "Today's weather in a city.",
    "parameters": {
        "type": "object",
        "properties": {"city": {"type": "string"}},
        "required": ["city"],
    },
}


class Family(NamedTuple):
    file: str
    calls: str  # get_weather for Oslo and then, if the format allows several, for Rome
    answer: str = "Take a coat."
    thought: str | None = None  # "It is cold." and then the answer
    vocabulary: str = "llama-spm"


_HERMES = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "%s"}}\n</tool_call>'
_XML = "<tool_call>\n<function=get_weather>\n<parameter=city>\n%s\n</parameter>\n</function>\n</tool_call>"  # noqa: E501
_GEMMA = '<|tool_call>call:get_weather{city:<|"|>%s<|"|>}<tool_call|>'
_MISTRAL = '[TOOL_CALLS]get_weather[ARGS]{"city": "%s"}'
_DEEPSEEK = '<｜tool▁call▁begin｜>get_weather<｜tool▁sep｜>{"city": "%s"}<｜tool▁call▁end｜>'


def _twice(call, between=""):
    return between.join(call % city for city in ("Oslo", "Rome"))


FAMILIES = {
    "qwen3": Family(
        "Qwen-Qwen3-0.6B",
        _twice(_HERMES, "\n"),
        thought="<think>\nIt is cold.\n</think>\n\nTake a coat.",
        vocabulary="qwen35",
    ),
    "qwen35": Family(
        "Qwen3.5-4B",
        "</think>\n\n" + _twice(_XML, "\n"),
        answer="</think>\n\nTake a coat.",
        thought="It is cold.\n</think>\n\nTake a coat.",
        vocabulary="qwen35",
    ),
    "llama3": Family(
        "meta-llama-Llama-3.1-8B-Instruct",
        '{"name": "get_weather", "parameters": {"city": "Oslo"}}',
        vocabulary="llama-bpe",
    ),
    "gemma2": Family("google-gemma-2-2b-it", _twice(_HERMES, "\n")),
    "gemma4": Family(
        "google-gemma-4-31B-it",
        _twice(_GEMMA),
        thought="<|channel>thought\nIt is cold.<channel|>Take a coat.",
        vocabulary="gemma-4",
    ),
    "mistral": Family(
        "mistralai-Ministral-3-14B-Reasoning-2512",
        _twice(_MISTRAL),
        thought="[THINK]It is cold.[/THINK]Take a coat.",
    ),
    "deepseek": Family(
        "deepseek-ai-DeepSeek-V3.1",
        f"</think><｜tool▁calls▁begin｜>{_twice(_DEEPSEEK)}<｜tool▁calls▁end｜>",
        answer="</think>Take a coat.",
        thought="It is cold.</think>Take a coat.",
        vocabulary="qwen35",
    ),
    "gpt-oss": Family(
        "openai-gpt-oss-120b",
        '<|channel|>commentary to=functions.get_weather <|constrain|>json<|message|>{"city": "Oslo"}',  # noqa: E501
        answer="<|channel|>final<|message|>Take a coat.",
        thought="<|channel|>analysis<|message|>It is cold.<|end|>"
        "<|start|>assistant<|channel|>final<|message|>Take a coat.",
    ),
}


def template_path(llama_source, file):
    return llama_source / "models" / "templates" / f"{file}.jinja"


def copy_gguf(source, target, extra):
    """`source`, with more metadata."""
    reader = gguf.GGUFReader(source)
    architecture = reader.fields["general.architecture"].contents()
    types = {str: "STRING", int: "UINT32", float: "FLOAT32"}
    with closing(gguf.GGUFWriter(target, architecture)) as writer:
        for key, field in reader.fields.items():
            if not key.startswith("GGUF.") and key not in ("general.architecture", *extra):
                writer.add_key_value(key, field.contents(), *field.types)
        for key, value in extra.items():
            writer.add_key_value(key, value, gguf.GGUFValueType[types[type(value)]])
        for tensor in reader.tensors:
            writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
        _write(writer)
    return target


def write_encoder(path):
    """A one-layer BERT with random weights, 32 wide, that reads up to 64 tokens."""
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "▁red", "▁green", "▁fox"]
    random = np.random.default_rng(1)
    with closing(gguf.GGUFWriter(path, "bert")) as writer:
        writer.add_context_length(64)
        writer.add_embedding_length(32)
        writer.add_feed_forward_length(32)
        writer.add_block_count(1)
        writer.add_head_count(1)
        writer.add_layer_norm_eps(1e-12)
        writer.add_causal_attention(False)
        writer.add_pooling_type(gguf.PoolingType.MEAN)
        writer.add_tokenizer_model("bert")
        writer.add_token_list(words)
        writer.add_token_types([3] * 5 + [1] * 3)
        writer.add_token_type_count(2)
        writer.add_pad_token_id(0)
        writer.add_unk_token_id(1)
        writer.add_bos_token_id(2)
        writer.add_sep_token_id(3)
        writer.add_mask_token_id(4)
        layers = {"token_embd": (len(words), 32), "token_types": (2, 32), "position_embd": (64, 32)}
        shapes = {f"{name}.weight": shape for name, shape in layers.items()}
        for name in "attn_q", "attn_k", "attn_v", "attn_output", "ffn_up", "ffn_down":
            shapes |= {f"blk.0.{name}.weight": (32, 32), f"blk.0.{name}.bias": (32,)}
        for name in "token_embd_norm", "blk.0.attn_output_norm", "blk.0.layer_output_norm":
            shapes |= {f"{name}.weight": (32,), f"{name}.bias": (32,)}
        for name, shape in shapes.items():
            writer.add_tensor(name, random.normal(0, 0.3, shape).astype(np.float32))
        _write(writer)
    return path


def _write(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()

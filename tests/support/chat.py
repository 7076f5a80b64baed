"""Replies as real model families write them, and GGUFs that the chat tests need."""

from contextlib import closing
from typing import NamedTuple

import gguf
import numpy as np

HELLO = [{"role": "user", "content": "Hello"}]
CHAT = {"model": "any", "messages": HELLO, "temperature": 0}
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
    vocabulary: str = "polyglot"  # or one in llama.cpp's models/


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
    ),
    "qwen35": Family(
        "Qwen3.5-4B",
        "</think>\n\n" + _twice(_XML, "\n"),
        answer="</think>\n\nTake a coat.",
        thought="It is cold.\n</think>\n\nTake a coat.",
    ),
    "llama3": Family(
        "meta-llama-Llama-3.1-8B-Instruct",
        '{"name": "get_weather", "parameters": {"city": "Oslo"}}',
        vocabulary="llama-bpe",
    ),
    "gemma2": Family("google-gemma-2-2b-it", _twice(_HERMES, "\n"), vocabulary="llama-spm"),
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


_CONTROL_TOKENS = """
    <unk> <s> </s> <|im_start|> <|im_end|> <|fim_prefix|> <|fim_suffix|> <|fim_middle|> <|file_sep|>
    [INST] [/INST] [TOOL_CALLS] [ARGS] [THINK] [/THINK]
    <|start|> <|end|> <|channel|> <|message|> <|constrain|> <|call|> <|return|>
    <|channel> <channel|> <|tool_call> <tool_call|> <|turn> <turn|>
    <｜User｜> <｜Assistant｜> <｜tool▁calls▁begin｜> <｜tool▁calls▁end｜>
    <｜tool▁call▁begin｜> <｜tool▁call▁end｜> <｜tool▁sep｜>
"""
_MATRICES = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_up", "ffn_down")
_PRINTED_TOKENS = '<think> </think> <tool_call> </tool_call> <|"|>'


def write_polyglot(path, llama_source):
    """A one-layer Llama with random weights, and every family's template and special tokens.

    Any other text is one token a byte.
    """
    kinds = dict.fromkeys(_CONTROL_TOKENS.split(), gguf.TokenType.CONTROL)
    kinds |= dict.fromkeys(_PRINTED_TOKENS.split(), gguf.TokenType.USER_DEFINED)
    kinds |= {f"<0x{byte:02X}>": gguf.TokenType.BYTE for byte in range(256)}
    kinds["▁"] = gguf.TokenType.NORMAL
    with closing(gguf.GGUFWriter(path, "llama")) as writer:
        _add_shape(writer, context=4096)
        writer.add_layer_norm_rms_eps(1e-5)
        writer.add_tokenizer_model("llama")
        writer.add_token_list(list(kinds))
        writer.add_token_types(list(kinds.values()))
        writer.add_add_space_prefix(False)
        writer.add_int32("general.sampling.top_k", 3)
        for name, family in FAMILIES.items():
            source = template_path(llama_source, family.file).read_text("utf-8")
            writer.add_string(f"tokenizer.chat_template.{name}", source)
        shapes = {"token_embd": (len(kinds), 32), "output_norm": (32,)}
        shapes |= {f"blk.0.{name}": (32,) for name in ("attn_norm", "ffn_norm")}
        shapes |= {f"blk.0.{name}": (32, 32) for name in (*_MATRICES, "ffn_gate")}
        _write(writer, {f"{name}.weight": shape for name, shape in shapes.items()})
    return path


def write_encoder(path):
    """A one-layer BERT with random weights, 32 wide, that reads up to 64 tokens."""
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "▁red", "▁green", "▁fox"]
    with closing(gguf.GGUFWriter(path, "bert")) as writer:
        _add_shape(writer, context=64)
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
        for name in _MATRICES:
            shapes |= {f"blk.0.{name}.weight": (32, 32), f"blk.0.{name}.bias": (32,)}
        for name in "token_embd_norm", "blk.0.attn_output_norm", "blk.0.layer_output_norm":
            shapes |= {f"{name}.weight": (32,), f"{name}.bias": (32,)}
        _write(writer, shapes)
    return path


def _add_shape(writer, context):
    writer.add_context_length(context)
    writer.add_embedding_length(32)
    writer.add_feed_forward_length(32)
    writer.add_block_count(1)
    writer.add_head_count(1)


def _write(writer, shapes):
    random = np.random.default_rng(1)
    for name, shape in shapes.items():
        writer.add_tensor(name, random.normal(0, 0.3, shape).astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()

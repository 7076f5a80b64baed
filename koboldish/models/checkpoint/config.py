"""A checkpoint's config.json, and whether it describes a model that can be imported."""

from pathlib import Path
from typing import Annotated

import msgspec

from koboldish.errors import InvalidInputError
from koboldish.models.checkpoint.files import CONFIG, read_json

ARCHITECTURES = {"LlamaForCausalLM", "LLaMAForCausalLM", "MistralForCausalLM"}
ROPE_TYPES = ("default", "linear", "llama3")

Count = Annotated[int, msgspec.Meta(gt=0, lt=2**31)]
Positive = Annotated[float, msgspec.Meta(gt=0)]


class Rope(msgspec.Struct):
    rope_type: str = ""
    type: str = "default"  # the older name
    rope_theta: Positive | None = None
    factor: Positive = 1.0
    low_freq_factor: Positive = 1.0
    high_freq_factor: Positive = 4.0
    original_max_position_embeddings: Count = 8192

    @property
    def kind(self) -> str:
        return self.rope_type or self.type


class Config(msgspec.Struct):
    vocab_size: Count
    hidden_size: Count
    intermediate_size: Count
    num_hidden_layers: Count
    num_attention_heads: Count
    num_key_value_heads: Count | None = None
    head_dim: Count | None = None
    max_position_embeddings: Count = 2048
    rms_norm_eps: Positive = 1e-6
    rope_theta: Positive = 10000.0
    rope_scaling: Rope | None = None
    rope_parameters: Rope | None = None  # transformers 5 keeps both of the above here

    @property
    def key_heads(self) -> int:
        return self.num_key_value_heads or self.num_attention_heads

    @property
    def head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads

    @property
    def rope(self) -> Rope:
        return self.rope_parameters or self.rope_scaling or Rope()

    @property
    def rope_base(self) -> float:
        return self.rope.rope_theta or self.rope_theta


def cannot_import(name: object, reason: str) -> InvalidInputError:
    return InvalidInputError(f"Cannot import {name}: {reason}. Use a GGUF of this model instead.")


def read_config(folder: Path, name: str) -> Config:
    raw = read_json(folder / CONFIG)
    listed = raw.get("architectures")
    architecture = listed[0] if isinstance(listed, list) and listed else raw.get("model_type")
    if str(architecture) not in ARCHITECTURES | {"llama"}:
        raise cannot_import(
            name, f"its architecture is {architecture}, and only Llama's is imported"
        )
    if raw.get("quantization_config"):
        raise cannot_import(name, "its weights are already quantized for another program")
    try:
        config = msgspec.convert(raw, Config, strict=False)
    except msgspec.ValidationError as error:
        raise cannot_import(name, f"{CONFIG} is faulty ({error})") from None
    if config.rope.kind not in ROPE_TYPES:
        raise cannot_import(name, f"it uses {config.rope.kind} RoPE scaling")
    return config

"""Tiny safetensors checkpoints and GGUF files, written on the spot."""

import json
from contextlib import closing

import gguf
import numpy as np

WIDTH, INNER, HEADS, KEY_HEADS, HEAD_SIZE = 64, 96, 4, 2, 16
WORDS = ["▁", "t", "h", "e", "▁t", "he", "▁the", "th"]
SPECIAL = ["<unk>", "<s>", "</s>"]
TOKENS = [*SPECIAL, *(f"<0x{byte:02X}>" for byte in range(256)), *WORDS]


def write_gguf(path, weights=4096, **metadata):
    """Whole as a file, though too little to run."""
    with closing(gguf.GGUFWriter(path, metadata.pop("architecture", "llama"))) as writer:
        for key, value in metadata.items():
            writer.add_string(f"general.{key}", value)
        writer.add_token_list(["a", "b"])
        writer.add_token_types([1, 1])
        writer.add_tensor("first", np.arange(weights, dtype=np.float32))
        writer.add_tensor("last", np.zeros(8, np.float32))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    return path


def random_weights():
    shapes = {"embed_tokens": (len(TOKENS), WIDTH), "norm": (WIDTH,)}
    layer = {
        "input_layernorm": (WIDTH,),
        "post_attention_layernorm": (WIDTH,),
        "self_attn.q_proj": (HEADS * HEAD_SIZE, WIDTH),
        "self_attn.k_proj": (KEY_HEADS * HEAD_SIZE, WIDTH),
        "self_attn.v_proj": (KEY_HEADS * HEAD_SIZE, WIDTH),
        "self_attn.o_proj": (WIDTH, HEADS * HEAD_SIZE),
        "mlp.gate_proj": (INNER, WIDTH),
        "mlp.up_proj": (INNER, WIDTH),
        "mlp.down_proj": (WIDTH, INNER),
    }
    shapes |= {f"layers.0.{name}": shape for name, shape in layer.items()}
    random = np.random.default_rng(1)
    return {f"model.{n}.weight": random.standard_normal(s, np.float32) for n, s in shapes.items()}


def write_safetensors(path, weights, dtype="BF16"):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, values in weights.items():
        if dtype == "BF16":
            stored = (values.view(np.uint32) >> 16).astype("<u2").tobytes()
        else:
            stored = values.astype({"F16": "<f2", "F32": "<f4"}[dtype]).tobytes()
        offsets = [len(data), len(data) + len(stored)]
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": offsets}
        data += stored
    encoded = json.dumps(header).encode()
    path.write_bytes(len(encoded).to_bytes(8, "little") + encoded + data)


def write_checkpoint(folder, **config):
    """One layer of random weights, with a vocabulary in SentencePiece's style."""
    folder.mkdir(parents=True, exist_ok=True)
    write_safetensors(folder / "model.safetensors", random_weights())
    shape = {
        "architectures": ["LlamaForCausalLM"],
        "vocab_size": len(TOKENS),
        "hidden_size": WIDTH,
        "intermediate_size": INNER,
        "num_hidden_layers": 1,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KEY_HEADS,
    }
    tokenizer = {
        "added_tokens": [{"id": i, "content": t, "special": True} for i, t in enumerate(SPECIAL)],
        "model": {
            "type": "BPE",
            "byte_fallback": True,
            "vocab": {token: index for index, token in enumerate(TOKENS)},
            "merges": ["h e", "t h", "▁ t", "▁t he"],
        },
    }
    described = {
        "config.json": shape | config,
        "tokenizer.json": tokenizer,
        "tokenizer_config.json": {"bos_token": "<s>", "eos_token": "</s>", "add_bos_token": True},
    }
    for name, content in described.items():
        (folder / name).write_text(json.dumps(content, indent=1), encoding="utf-8")
    return folder

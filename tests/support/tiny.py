"""Random-weight models of each kind of memory, small enough to run thousands of turns on.

They come from llama.cpp's own generator, and get a small vocabulary that can spell any text.
"""

import re
import subprocess

import gguf
import numpy as np

from bench.prose import Prose
from buildtools.llama_cpp import architecture_tester

_CONTEXT_LENGTH = 4096


def generate_models(folder, pattern):
    """llama.cpp's own, as ARCHITECTURE-dense.gguf and -moe.gguf. Their tokenizer is a dummy."""
    command = [architecture_tester(), "-a", pattern, "-s", "1", "-o", "."]
    # On Windows, it cannot take a path in another script.
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def write_tiny_model(folder, architecture, *, blind=False, muted=(), marks=()):
    """With `blind`, KV depends on a token and its position alone: a right splice loses nothing.

    Tensors whose names begin with one of `muted` are zero. `marks` are further control tokens.
    """
    muted += ("blk.0.attn_output", "blk.0.ssm_out.w") * blind
    if not (folder / f"{architecture}-dense.gguf").exists():
        generate_models(folder, f"^{architecture}$")
    reader = gguf.GGUFReader(folder / f"{architecture}-dense.gguf")
    variant = ("-blind" if blind else "-muted" if muted else "") + "-marked" * bool(marks)
    path = folder / f"{architecture}{variant}.gguf"
    writer = gguf.GGUFWriter(path, architecture)
    vocab_size = len(add_vocabulary(writer, marks))
    _copy_metadata(reader, writer, architecture, vocab_size)
    rng = np.random.default_rng(1)
    for tensor in reader.tensors:
        data = np.array(tensor.data)
        if tensor.name in ("token_embd.weight", "output.weight", "output.bias"):
            data = rng.normal(0, 0.1, (vocab_size, *data.shape[1:])).astype(np.float32)
        elif tensor.name == "position_embd.weight":
            data = rng.normal(0, 0.1, (_CONTEXT_LENGTH, data.shape[1])).astype(np.float32)
        elif tensor.name.endswith(("norm.weight", "scale")):
            data[:] = 1  # near 0, attention would be too even to notice a wrong position
        elif tensor.name.startswith(muted):
            data[:] = 0
        writer.add_tensor(tensor.name, data)
    write_out(writer)
    return path


def write_tiny_lora(folder):
    """An adapter for the tiny llama."""
    writer = gguf.GGUFWriter(folder / "lora.gguf", "llama")
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    rng = np.random.default_rng(2)
    for part, shape in (("a", (4, 256)), ("b", (256, 4))):
        writer.add_tensor(f"blk.1.attn_v.weight.lora_{part}", rng.normal(0, 0.3, shape).astype("f"))
    write_out(writer)
    return folder / "lora.gguf"


def write_out(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _copy_metadata(reader, writer, architecture, vocab_size, changes=()):
    changed = {"vocab_size": vocab_size, "context_length": _CONTEXT_LENGTH, **dict(changes)}
    if architecture in ("qwen2vl", "qwen35"):
        pairs = reader.fields[f"{architecture}.rope.dimension_count"].contents() // 2
        changed["rope.dimension_sections"] = [pairs // 2, pairs // 4, pairs // 4, 0]
    if architecture == "gemma3":
        changed["attention.sliding_window_pattern"] = [0, 1]  # the last layer is the windowed one
    for name, field in reader.fields.items():
        value = changed.get(name.removeprefix(f"{architecture}."), field.contents())
        if name.startswith(f"{architecture}.") and value != []:
            writer.add_key_value(name, value, *field.types[:2])


def add_vocabulary(writer, marks=()):
    """Bytes, ChatML's control tokens, and each word that the test prose has with its prefixes."""
    control = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", *marks]
    words = re.findall(r" ?\w+", "user\nassistant\nsystem\n" + Prose().take(20_000))
    words = sorted(
        {word.replace(" ", "Ġ") for word in words}, key=lambda word: ("Ġ" not in word, word)
    )
    prefixes = dict.fromkeys(word[:end] for word in words for end in range(2, len(word) + 1))
    tokens = [*control, *gguf.vocab.bytes_to_unicode().values(), *prefixes]
    kinds = [
        gguf.TokenType.CONTROL if token in control else gguf.TokenType.NORMAL for token in tokens
    ]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges([f"{prefix[:-1]} {prefix[-1]}" for prefix in prefixes])
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(2)
    writer.add_add_bos_token(True)
    return tokens


def write_mtp_model(folder, architecture, *, with_heads=True):
    """Its next token depends mostly on the last, so a head that sees that is often right.

    Without heads, its metadata still promises them, as that of some real files does.
    """
    generate_models(folder, f"^{architecture}$")
    reader = gguf.GGUFReader(min(folder.glob(f"{architecture}-*.gguf")))
    path = folder / f"mtp.{architecture}.gguf"
    writer = gguf.GGUFWriter(path, architecture)
    vocab_size, rng = len(add_vocabulary(writer)), np.random.default_rng(1)
    layers, width = (
        reader.fields[f"{architecture}.{key}"].contents()
        for key in ("block_count", "embedding_length")
    )
    for name, field in reader.fields.items():
        if isinstance(values := field.contents(), list) and len(values) == layers:
            field.data.append(field.data[-1])  # the head is like the last layer
            assert len(field.contents()) == layers + 1, name
    changes = {"block_count": layers + 1, "nextn_predict_layers": 1}
    _copy_metadata(reader, writer, architecture, vocab_size, changes)
    tensors = {t.name: np.array(t.data) for t in reader.tensors if not t.name.endswith("scale")}
    tensors["token_embd.weight"] = rng.normal(0, 20, (vocab_size, width)).astype(np.float32)
    tensors["output.weight"] = rng.normal(0, 1, (vocab_size, width)).astype(np.float32)
    if with_heads:
        last, head = f"blk.{layers - 1}.", f"blk.{layers}."
        tensors |= {n.replace(last, head): data for n, data in tensors.items() if last in n}
        tensors[f"{head}nextn.eh_proj.weight"] = 20 * np.eye(width, 2 * width, dtype=np.float32)
        for norm in ("enorm", "hnorm"):
            tensors[f"{head}nextn.{norm}.weight"] = np.ones(width, np.float32)
    for name, data in tensors.items():
        writer.add_tensor(name, np.ones_like(data) if name.endswith("norm.weight") else data)
    write_out(writer)
    return path

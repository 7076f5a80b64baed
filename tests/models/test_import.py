import gguf
import numpy as np
import pytest

from koboldish.errors import InvalidInputError
from koboldish.llama.model import Model
from koboldish.llama.options import ModelOptions
from koboldish.models.progress import FetchCancelledError
from koboldish.models.resolve import resolve_model
from tests.support.checkpoints import TOKENS, random_weights, write_checkpoint, write_safetensors

LLAMA3_ROPE = {"rope_type": "llama3", "factor": 8.0, "original_max_position_embeddings": 8192}


@pytest.fixture
def folder(tmp_path):
    return write_checkpoint(tmp_path / "模型 ü")


def import_(folder, show=lambda _: True):
    return resolve_model(str(folder), folder.parent / "models", show)


def tensors_of(path):
    tensors = gguf.GGUFReader(path).tensors
    return {tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type) for tensor in tensors}


def test_llama_cpp_loads_the_import_and_merges_in_order(folder):
    with Model(import_(folder), ModelOptions()) as model:
        pieces = [TOKENS[token] for token in model.tokenize("the th\n", add_bos=True)]
    assert pieces == ["<s>", "▁the", "▁", "th", "<0x0A>"]


@pytest.mark.parametrize("dtype", ["BF16", "F16", "F32"])
def test_weights_survive_in_shards_of_any_float_type(folder, dtype):
    weights = random_weights()
    items = list(weights.items())
    (folder / "model.safetensors").unlink()
    for number, shard in enumerate((items[:4], items[4:]), 1):
        write_safetensors(folder / f"model-{number}-of-2.safetensors", dict(shard), dtype)
    imported = tensors_of(import_(folder))

    def assert_close(name, expected):
        np.testing.assert_allclose(imported[name], expected, atol=0.04)

    assert_close("blk.0.ffn_down.weight", weights["model.layers.0.mlp.down_proj.weight"])
    assert_close("output_norm.weight", weights["model.norm.weight"])
    one_head = [0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15]
    rows = one_head + [16 + row for row in one_head]
    assert_close("blk.0.attn_k.weight", weights["model.layers.0.self_attn.k_proj.weight"][rows])


@pytest.mark.parametrize(
    "config",
    [
        {"rope_scaling": LLAMA3_ROPE, "rope_theta": 500000},
        {"rope_parameters": LLAMA3_ROPE | {"rope_theta": 500000}},
    ],
)
def test_llama_3_rope_slows_only_long_wavelengths(folder, config):
    factors = tensors_of(import_(write_checkpoint(folder, **config)))["rope_freqs.weight"]
    np.testing.assert_allclose(factors, [1, 1, 1, 1, 2.6945, 8, 8, 8], atol=1e-4)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_by_notepad_import_the_same(folder, encoding):
    (folder / "chat_template.jinja").write_bytes("é\n{{ messages }}".encode())
    clean = import_(folder)
    for file in [*folder.glob("*.json"), folder / "chat_template.jinja"]:
        file.write_bytes(file.read_bytes().decode().replace("\n", "\r\n").encode(encoding))
    again = import_(folder)
    assert again != clean and again.read_bytes() == clean.read_bytes()


def test_a_folder_is_imported_once(folder):
    first = import_(folder)
    assert import_(folder, show=lambda _: False) == first
    assert resolve_model(str(folder / "model.safetensors"), folder.parent / "models") == first


def test_a_cancelled_import_leaves_nothing(folder):
    with pytest.raises(FetchCancelledError):
        import_(folder, show=lambda _: False)
    assert not list((folder.parent / "models").rglob("*Q8_0*"))


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"architectures": ["Qwen3ForCausalLM"]}, "architecture is Qwen3ForCausalLM"),
        ({"quantization_config": {"bits": 4}}, "already quantized"),
        ({"rope_scaling": {"type": "dynamic"}}, "dynamic RoPE"),
        ({"hidden_size": 0}, "hidden_size"),
        ({"intermediate_size": 32}, "does not have the size"),
        ({"num_hidden_layers": 2}, "holds blk.1"),
    ],
)
def test_a_model_that_cannot_be_imported(folder, config, cause):
    with pytest.raises(InvalidInputError, match=cause):
        import_(write_checkpoint(folder, **config))


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("model.safetensors", lambda data: data[:-1], "cut short"),
        ("model.safetensors", lambda data: data[:50], "cut short"),
        ("model.safetensors", lambda data: b"", "cut short"),
        ("config.json", lambda data: data[:20], "not valid JSON"),
        ("tokenizer.json", lambda data: b"{}", "tokenizer files are faulty"),
        ("tokenizer.json", lambda data: data.replace(b"BPE", b"Unigram"), "Unigram"),
    ],
)
def test_a_damaged_checkpoint(folder, name, damage, cause):
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(InvalidInputError, match=cause):
        import_(folder)

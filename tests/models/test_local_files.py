import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from koboldish.errors import InvalidInputError
from koboldish.models.header import read_header
from koboldish.models.resolve import resolve_model
from tests.support.checkpoints import write_gguf


def refusal(name, tmp_path):
    with pytest.raises(InvalidInputError) as caught:
        resolve_model(str(name), tmp_path / "models")
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_a_path_as_people_give_it(tmp_path, monkeypatch):
    folder = tmp_path / "模型 ü"
    folder.mkdir()
    model = write_gguf(folder / "a.gguf")
    write_gguf(folder / "mmproj-a.gguf", architecture="clip")
    monkeypatch.chdir(tmp_path)
    for name in (str(model), f' "{model}" ', "模型 ü/a.gguf", str(folder)):
        assert resolve_model(name, tmp_path) == model


@pytest.mark.parametrize(
    "name", ["nowhere.gguf", "models/nowhere.gguf", "", "~nobody/a", "a" * 999]
)
def test_a_missing_file(name, tmp_path):
    assert "There is no model at" in refusal(name, tmp_path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "cut short"),
        (b"GGUF", "cut short"),
        (b"GGUF\x01\0\0\0", "version 1"),
        (b"tjgg\x03\0\0\0", "old GGML format"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\n<!DOCTYPE html>", "web page"),
        (b"Once upon a time", "not a GGUF"),
    ],
)
def test_what_is_not_a_model(content, cause, tmp_path):
    (tmp_path / "a.gguf").write_bytes(content)
    assert cause in refusal(tmp_path / "a.gguf", tmp_path)


def test_companions_are_explained(tmp_path):
    assert "--lora" in refusal(write_gguf(tmp_path / "a.gguf", type="adapter"), tmp_path)
    assert "projector" in refusal(write_gguf(tmp_path / "b.gguf", architecture="clip"), tmp_path)
    assert "holds 2 models" in refusal(tmp_path, tmp_path)


@pytest.mark.parametrize("kept", [0.001, 0.01, 0.5, 0.99])
def test_a_file_cut_short(kept, tmp_path):
    model = write_gguf(tmp_path / "a.gguf")
    whole = model.read_bytes()
    model.write_bytes(whole[: int(len(whole) * kept)])
    assert "cut short" in refusal(model, tmp_path)


def test_a_split_model_loads_from_its_first_part(tmp_path):
    parts = [write_gguf(tmp_path / f"m-0000{n}-of-00003.gguf") for n in (1, 2, 3)]
    assert resolve_model(str(parts[1]), tmp_path) == parts[0]
    parts[2].unlink()
    assert "lacks m-00003-of-00003.gguf" in refusal(parts[1], tmp_path)


def test_a_real_header(model_path):
    header = read_header(model_path)
    assert header.metadata["llama.block_count"] == 30
    assert header.metadata["llama.rope.freq_base"] == 100000
    assert header.tensor_count == 272


@settings(
    derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(st.integers(4, 250), st.binary(min_size=1, max_size=8))
def test_a_damaged_header_is_read_or_refused(tmp_path, place, noise):
    model = write_gguf(tmp_path / "a.gguf", weights=8)
    with model.open("r+b") as file:
        file.seek(place)
        file.write(noise)
    try:
        assert read_header(model).tensor_count < 100
    except InvalidInputError as error:
        assert "Download" in str(error)

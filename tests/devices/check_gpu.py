"""The GPU that this checkout was set up for. It has a command of its own: ./build.sh gpu"""

import os

import pytest

from bench.shapes import write_shape
from koboldish.llama.devices import local_gpus, why_no_gpu
from tests.support.devices import (
    assert_splices_as_the_cpu_reads,
    load,
    load_for_splicing,
    run_program,
    worker,
)
from tests.support.engine import complete

NO_DRIVER = {"CUDA_VISIBLE_DEVICES": "-1", "VK_ICD_FILENAMES": "none", "VK_DRIVER_FILES": "none"}
STORY = "Once upon a time"  # each of the next words leads its rival by more than rounding could


@pytest.fixture(autouse=True)
def gpu():
    assert local_gpus(), (
        why_no_gpu() or "Set up a GPU back end first: see docs/internals/building.md"
    )
    return local_gpus()[0]


def test_a_trained_model_writes_what_it_writes_on_the_cpu(model_path, gpu):
    texts = []
    for flags, said in (([], f"all 31 layers on {gpu.name}"), (["--usecpu"], "on the CPU")):
        with load(model_path, "--autofitpadding", 256, *flags) as loaded:
            assert said in loaded.placement
            texts.append(complete(loaded.engine, STORY, max_tokens=4).text)
    assert texts[0] == texts[1]


@pytest.mark.parametrize(
    ("architecture", "layers", "context"),
    [
        ("llama", 99, {}),
        ("llama", 99, {"flash_attention": False}),
        ("llama", 99, {"kv_type": "q8_0"}),
        ("llama", 99, {"kv_type": "bf16"}),
        ("llama", 99, {"offload_kv": False}),
        ("llama", 2, {}),
        ("gemma3", 99, {}),
        ("qwen2vl", 99, {}),
        ("qwen35", 99, {}),
    ],
    ids=str,
)
def test_splicing(tiny, gpu, architecture, layers, context):
    if context.get("kv_type") == "q8_0" and "llvmpipe (LLVM 15" in gpu.description:
        pytest.skip("Mesa 22.3's software driver crashes on a quantized KV cache")
    with load_for_splicing(tiny(architecture, blind=True).path, "--gpulayers", layers) as loaded:
        assert gpu.name in loaded.placement
        assert_splices_as_the_cpu_reads(loaded.model, **context)


def test_a_worker_lends_its_gpu(tiny):
    path = tiny(blind=True).path
    with (
        worker() as lender,
        load_for_splicing(path, "--usecpu", "--rpc", lender.address, "-ngl", 99) as loaded,
    ):
        assert_splices_as_the_cpu_reads(loaded.model)


def test_what_does_not_fit_stays_on_the_cpu(tmp_path, gpu):
    path, room = write_shape(tmp_path, "nemo-12b"), gpu.free_bytes // 2**20 - 700
    with load(path, "-dev", gpu.name, "-c", 8192, "--autofitpadding", room) as loaded:
        assert 0 < loaded.model.options.placement.layers < 41  # all of them would take 1.3 GB
        assert loaded.engine.can_splice


def test_without_a_driver_it_runs_on_the_cpu(tiny, gpu, tmp_path):
    if gpu.backend == "MTL":
        pytest.skip("Metal's driver is part of macOS")
    flags = ["--model", tiny().path, "--datadir", tmp_path, "--prompt", "Once", "--genlimit", 2]
    result = run_program(*flags, env=os.environ | NO_DRIVER)
    assert result.returncode == 0
    assert "Running on the CPU" in result.stderr
    assert f"{gpu.backend} found no GPU with a working driver" in result.stderr

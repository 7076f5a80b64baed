"""The GPU that this checkout was set up for. It has a command of its own: ./build.sh gpu"""

import os

import pytest

from bench.shapes import write_shape
from koboldish.llama.devices import local_gpus, why_no_gpu
from tests.support.devices import (
    NOISE,
    assert_splices_as_the_cpu_reads,
    each_splicing_case,
    load,
    load_for_splicing,
    run_program,
    worker,
)
from tests.support.engine import complete
from tests.support.watched import cold_logits, drift, options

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


def test_a_batch_of_any_size_is_read_as_on_the_cpu(tiny):
    """Nothing is reused here: if this fails, the fault is the driver's or llama.cpp's."""
    on_cpu, context = tiny(blind=True), options().context
    with load_for_splicing(on_cpu.path, "--gpulayers", 99) as loaded:
        for size in range(1, context.batch_size + 1):
            tokens = list(range(10, 10 + size))
            logits = cold_logits(loaded.model, context, tokens)
            assert drift(logits, cold_logits(on_cpu, context, tokens)) < NOISE, f"{size} tokens"


@each_splicing_case
def test_splicing(tiny, gpu, architecture, layers, context):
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

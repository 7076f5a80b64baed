"""Which devices and how many layers, on machines that are only described."""

import re
from dataclasses import replace

import pytest

from koboldish.devices.choice import choose_devices
from koboldish.devices.placing import describe, plans
from koboldish.devices.rpc import parse_address
from koboldish.errors import InvalidInputError, KoboldishError
from koboldish.llama.devices import Device
from koboldish.llama.model import ran_out_of_memory
from koboldish.settings.command_line import read_settings

CUDA = [Device(f"CUDA{n}", "GeForce", "CUDA", f"card{n}") for n in (0, 1)]
VULKAN = [Device(f"Vulkan{n}", "GeForce", "Vulkan", f"card{n}") for n in (0, 1)]
INTEGRATED = Device("Vulkan2", "Iris", "Vulkan", "chip", is_integrated=True)
GPUS = [*CUDA, *VULKAN, INTEGRATED]
WORKER = Device("RPC0", "127.0.0.1:50052", "RPC")
LAYERS = 33


def settings(line):
    return read_settings(line.split())[0]


def chosen(line, gpus=GPUS, workers=()):
    return " ".join(device.name for device in choose_devices(settings(line), gpus, workers).devices)


def planned(line, room):
    """With llama.cpp's habit: it lowers the layers only while nothing else is settled."""

    def fit(placement):
        if (LAYERS if placement.layers < 0 else placement.layers) <= room:
            return placement
        is_open = placement.layers < 0 and not (placement.shares or placement.tensor_places)
        return replace(placement, layers=room) if is_open else None

    return list(plans(settings(line), CUDA, LAYERS, fit))


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("", "CUDA0 CUDA1"),
        ("--usecpu", ""),
        ("--device none", ""),
        ("--usecuda normal 1 mmq", "CUDA1"),
        ("--usecublas lowvram all", "CUDA0 CUDA1"),
        ("--usevulkan", "Vulkan0 Vulkan1"),
        ("--usevulkan 2 0 2", "Vulkan2 Vulkan0"),
        ("--device vulkan1,CUDA0", "Vulkan1 CUDA0"),
        ("--splitmode none", "CUDA0"),
        ("--device Vulkan1,CUDA0 --splitmode none", "Vulkan1"),
        ("--failsafe", ""),
        ("--usevulkan --splitmode none --maingpu 1", "Vulkan1"),
    ],
)
def test_flags_choose_devices(line, names):
    assert chosen(line) == names


def test_an_integrated_gpu_serves_where_there_is_no_other():
    assert chosen("", [INTEGRATED], [WORKER]) == "RPC0 Vulkan2"
    assert chosen("--usecpu", GPUS, [WORKER]) == "RPC0"


def test_maingpu_alone_brings_a_warning(caplog):
    assert chosen("--maingpu 1") == "CUDA0 CUDA1"
    assert "needs --splitmode none" in caplog.text


def test_a_config_from_a_machine_with_other_gpus_still_runs(caplog):
    assert chosen("--usecuda 1", VULKAN) == "Vulkan0 Vulkan1"
    assert "Ignoring --usecuda" in caplog.text


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("--usecuda 2", "Use one of CUDA0, CUDA1."),
        ("--usecuda model.gguf", "not 'model.gguf'"),
        ("--device Metal", "no device 'metal'"),
        ("--splitmode none --maingpu 2", "the last GPU is 1"),
    ],
)
def test_a_device_that_is_not_there_is_named(line, named):
    with pytest.raises(InvalidInputError, match=re.escape(named)):
        chosen(line)


@pytest.mark.parametrize(
    ("line", "room", "said"),
    [
        ("", 99, "all 33 layers on CUDA0 .* and CUDA1 .*: they fit"),
        ("-c 4096", 20, "20 of 33 layers .*: no more fits, with a context of 4096"),
        ("-ngl 25", 20, "25 of 33 layers .*: --gpulayers says so"),
        ("-ngl 999", 20, "all 33 layers .*: --gpulayers says so"),
        ("-ngl 25 -ts 1 1 --autofit", 20, "20 of 33 layers"),
        *(("-ts 3 1", room, f"{room} of 33 layers") for room in (0, 1, 17, 32)),
        ("--moecpu", 99, "all 33 layers .*, but for some tensors: they fit"),
    ],
)
def test_the_first_plan_says_what_and_why(line, room, said):
    assert re.match(f"Running {said}", describe(planned(line, room)[0], CUDA, LAYERS, threads=1))


def test_each_retry_asks_for_less_and_the_last_is_the_cpu():
    for room in range(LAYERS + 1):
        *retries, last = planned("-ts 1 1", room)[1:]
        counts = [room, *(plan.placement.layers for plan in retries)]
        assert counts == sorted(set(counts), reverse=True)
        assert not last.placement.devices


def test_moecpu_keeps_the_first_layers_experts():
    first, experts = planned("--moecpu 2 -ot exps=CUDA1", 99)[0].placement.tensor_places
    assert first == "exps=CUDA1"
    names = [f"blk.{n}.ffn_{kind}.weight" for n in (0, 1, 2, 10) for kind in ("up", "up_exps")]
    kept = [name for name in names if re.search(experts.removesuffix("=CPU"), name)]
    assert kept == ["blk.0.ffn_up_exps.weight", "blk.1.ffn_up_exps.weight"]


@pytest.mark.parametrize(
    ("logged", "expected"),
    [
        ("allocating 4096.00 MiB on device 0: cudaMalloc failed: out of memory", True),
        ("vk::Device::allocateMemory: ErrorOutOfDeviceMemory", True),
        ("error loading model: unable to allocate MTL0 buffer", True),
        ("unknown model architecture: 'later'", False),
    ],
)
def test_running_out_of_memory_is_recognised(logged, expected):
    assert ran_out_of_memory(KoboldishError(logged)) is expected


def test_a_workers_address():
    texts = ("50053", " box.lan:1 ", "10.0.0.2")
    expected = [("127.0.0.1", 50053), ("box.lan", 1), ("10.0.0.2", 50052)]
    assert [parse_address(text, "--rpc") for text in texts] == expected
    for text in ("", ":1", "a:", "a:70000", "[::1]:1", "http://a:1", "²"):
        with pytest.raises(InvalidInputError, match="HOST:PORT"):
            parse_address(text, "--rpc")

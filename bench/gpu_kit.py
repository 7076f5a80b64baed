"""The steps of the GPU kit. Each takes minutes, needs no network, and writes its own models."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from bench.shapes import SHAPES, write_shape, yarn
from koboldish.llama.devices import local_gpus, why_no_gpu

_Commands = list[list[object]]
# With the cooperative matrices that it emulates, many sizes of batch are read wrongly.
_ON_MESA = {"GGML_VK_VISIBLE_DEVICES": "0", "GGML_VK_DISABLE_COOPMAT": "1"}


def devices(folder: Path, on_gpu: bool) -> _Commands:
    """list the devices"""
    return [["koboldish", "--listdevices"]]


def checks(folder: Path, on_gpu: bool) -> _Commands:
    """the shift check and the splice check, for each shape and KV type, and with YaRN"""
    models = [write_shape(folder, name) for name in SHAPES]
    cases = [[model, "--quantkv", kind] for model in models for kind in ("f16", "q8_0")]
    cases += [
        [models[0], "--quantkv", "bf16"],
        [models[0], "--overridekv", ",".join(yarn("llama"))],
    ]
    return [["koboldish", *case, "--checkreuse", "--datadir", folder] for case in cases]


def tests(folder: Path, on_gpu: bool) -> _Commands:
    """the tests of ./build.sh gpu, but for the one that needs a trained model"""
    if not on_gpu:  # they need a device, and Mesa's software driver will do
        os.environ.update(_ON_MESA)
    return [["pytest", "tests/devices/check_gpu.py", "-k", "not trained", "-v"]]


def speed(folder: Path, on_gpu: bool) -> _Commands:
    """reading and writing beside llama-server, on a model as large as Mistral Nemo 12B"""
    model = write_shape(folder, "nemo-12b", full_size=on_gpu)
    return [["bench", "speed", "--model", model, "--rounds", 3 if on_gpu else 1]]


def first_token(folder: Path, on_gpu: bool) -> _Commands:
    """the wait for the first token beside llama-server, on that model with a context of 16k"""
    model = write_shape(folder, "nemo-12b", full_size=on_gpu)
    sizes = ["--context", 16384 if on_gpu else 1024, "--peer-attention", "on"]
    scenarios = ["--scenarios", "scroll", "lorebook", "switch", "restart"]
    return [["bench", "first-token", "--model", model, *sizes, *scenarios]]


def shapes(folder: Path, on_gpu: bool) -> _Commands:
    """the cache's own time, and the share read, on each shape"""
    return [["bench", "shapes", "--contexts", 16384 if on_gpu else 4096, "--turns", 5]]


STEPS: dict[str, Callable[[Path, bool], _Commands]] = {
    step.__name__.replace("_", "-"): step
    for step in (devices, checks, tests, speed, first_token, shapes)
}


def main() -> None:
    parser = argparse.ArgumentParser("./run", description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="try the step with no GPU, made small")
    steps = parser.add_subparsers(dest="step", metavar="STEP")
    for name, step in STEPS.items():
        steps.add_parser(name, help=step.__doc__)
    arguments = parser.parse_args()
    if not arguments.step:
        return parser.print_help()
    if not (local_gpus() or arguments.cpu or arguments.step == "devices"):
        sys.exit(f"There is no GPU: {why_no_gpu()}. To try the step anyway, put --cpu before it.")
    failed = 0
    with tempfile.TemporaryDirectory() as folder:
        for command in STEPS[arguments.step](Path(folder), not arguments.cpu):
            print("\n$", *command, flush=True)
            failed += subprocess.call([sys.executable, "-m", *map(str, command)]) != 0
    sys.exit(f"{failed} of these failed." if failed else 0)


if __name__ == "__main__":
    main()

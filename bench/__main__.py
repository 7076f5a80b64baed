"""Measure koboldish beside llama-server, which is built from the same source on first use."""

import argparse
from pathlib import Path

from bench import (
    alignment,
    architectures,
    busy,
    drafts,
    executable,
    fidelity,
    first_token,
    kernels,
    long_chats,
    overhead,
    page,
    planted_facts,
    reading,
    recall,
    speed,
)
from bench.endurance import crash, full_disk, fuzz, limits, openapi, soak
from bench.roleplay import SCENARIOS
from bench.servers import CONTEXT
from bench.shapes import SHAPES
from bench.simulator import play as simulator
from buildtools.commands import run
from buildtools.llama_cpp import quantizer
from koboldish.errors import KoboldishError
from koboldish.folders import Folders
from koboldish.models.resolve import resolve_model

BENCHMARKS = {
    "speed": speed.run,
    "reading": reading.run,
    "busy": busy.run,
    "kernels": kernels.run,
    "drafts": drafts.run,
    "overhead": overhead.run,
    "align": alignment.run,
    "first-token": first_token.run,
    "fidelity": fidelity.run,
    "recall": recall.run,
    "planted-facts": planted_facts.run,
    "simulator": simulator.run,
    "architectures": architectures.run,
    "shapes": long_chats.run,
    "budget": long_chats.run_budget,
    "estimates": long_chats.run_estimates,
    "page": page.run,
    "executable": executable.run,
}
NEED_NO_MODEL = {"align", "architectures", "shapes", "budget", "estimates"}
WITH_WINE = {"wine": executable.run_wine}
# The checks of docs/internals/robustness.md. They bring tiny models of their own.
ON_REQUEST = {
    "soak": soak.run,
    "crash": crash.run,
    "full-disk": full_disk.run,
    "limits": limits.run,
    "fuzz": fuzz.run,
    "openapi": openapi.run,
}


def _quantized(model: Path, kind: str) -> Path:
    """It is kept beside the model."""
    path = model.with_stem(f"{model.stem.removesuffix('-Q8_0')}-{kind}")
    if not path.exists():
        partial = path.with_suffix(".part")
        run(f"Quantizing to {kind}", [quantizer(), "--allow-requantize", model, partial, kind])
        partial.rename(path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser("./build.sh bench", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        help=f"of {', '.join(BENCHMARKS)}; default: all. Or of {', '.join(WITH_WINE | ON_REQUEST)}",
    )
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--quantize", metavar="TYPE", help="requantize the model, as to Q4_K_M")
    parser.add_argument("--text", type=Path, help="a book to take prose from; default: made up")
    parser.add_argument("--rounds", type=int, default=3, help="for speed, reading, drafts and wine")
    parser.add_argument("--draft-model", type=Path, help="for drafts: a GGUF; default: n-grams")
    parser.add_argument("--embedder", type=Path, help="for planted-facts: a GGUF")
    parser.add_argument(
        "--messages", nargs="+", type=int, default=[1000, 10_000], help="for planted-facts"
    )
    parser.add_argument("--answers", action="store_true", help="for planted-facts: ask the model")
    parser.add_argument("--turns", type=int, default=5, help="for first-token and shapes")
    parser.add_argument("--long-turns", type=int, default=200, help="for fidelity")
    parser.add_argument("--compare-every", type=int, default=5, help="for fidelity: so many turns")
    parser.add_argument("--yarn", action="store_true", help="for fidelity: stretch the model 4x")
    parser.add_argument("--context", type=int, default=CONTEXT, help="for first-token")
    parser.add_argument(
        "--peer-attention", nargs="+", default=["on", "off"], help="for first-token"
    )
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, help="default: all")
    parser.add_argument(
        "--contexts", nargs="+", type=int, default=[16384, 32768], help="for shapes"
    )
    parser.add_argument("--chart", type=Path, help="for first-token: an SVG file to write")
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, help="default: all")
    parser.add_argument(
        "--kv-types", nargs="+", default=["f16", "q8_0"], help="for fidelity and recall"
    )
    parser.add_argument("--threads", type=int, default=0, help="for fidelity and recall")
    parser.add_argument("--architectures", default=".*", help="for architectures: a pattern")
    parser.add_argument("--chats", type=int, default=14, help="for simulator: in each format")
    parser.add_argument("--minutes", type=float, default=20, help="for soak")
    parser.add_argument("--pause", type=float, default=4, help="for soak: a client's mean rest")
    parser.add_argument("--kills", type=int, default=100, help="for crash")
    parser.add_argument("--small-disk", type=Path, help="for full-disk: a folder on one to fill")
    parser.add_argument("--seconds", type=float, default=60, help="for fuzz: each fuzzer's time")
    parser.add_argument("--examples", type=int, default=100, help="for openapi: for each route")
    parser.add_argument(
        "--seed", type=int, default=0, help="for simulator, crash, full-disk, fuzz, openapi"
    )
    arguments = parser.parse_args()
    known = BENCHMARKS | WITH_WINE | ON_REQUEST
    if unknown := set(arguments.names) - set(known):
        parser.error(f"there is no benchmark {unknown.pop()}; choose from {', '.join(known)}")
    if arguments.text and not arguments.text.is_file():
        parser.error(f"there is no file {arguments.text}")
    names = arguments.names or BENCHMARKS
    needs_model = set(names) - ON_REQUEST.keys() - NEED_NO_MODEL
    try:
        if needs_model:
            arguments.model = resolve_model(arguments.model, Folders(None).models)
    except KoboldishError as error:
        parser.error(str(error))
    if arguments.quantize and needs_model:
        arguments.model = _quantized(arguments.model, arguments.quantize)
    for name in names:
        known[name](arguments)


main()

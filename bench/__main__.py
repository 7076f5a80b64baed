"""Measure koboldish beside llama-server, which is built from the same source on first use."""

import argparse
from pathlib import Path

from bench import (
    alignment,
    drafts,
    executable,
    fidelity,
    first_token,
    overhead,
    page,
    reading,
    speed,
)
from bench.endurance import crash, full_disk, fuzz, limits, openapi, soak
from bench.roleplay import SCENARIOS
from koboldish.errors import KoboldishError
from koboldish.folders import Folders
from koboldish.models.resolve import resolve_model

BENCHMARKS = {
    "speed": speed,
    "reading": reading,
    "drafts": drafts,
    "overhead": overhead,
    "align": alignment,
    "first-token": first_token,
    "fidelity": fidelity,
    "page": page,
    "executable": executable,
}
# The checks of docs/robustness.md. They bring tiny models of their own.
ON_REQUEST = {
    "soak": soak,
    "crash": crash,
    "full-disk": full_disk,
    "limits": limits,
    "fuzz": fuzz,
    "openapi": openapi,
}


def main() -> None:
    parser = argparse.ArgumentParser("./build.sh bench", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        help=f"of {', '.join(BENCHMARKS)}; default: all. Or of {', '.join(ON_REQUEST)}",
    )
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--text", type=Path, help="a book to take prose from; default: made up")
    parser.add_argument("--rounds", type=int, default=3, help="for speed, reading and drafts")
    parser.add_argument("--turns", type=int, default=4, help="for first-token")
    parser.add_argument("--chart", type=Path, help="for first-token: an SVG file to write")
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, help="default: all")
    parser.add_argument("--kv-types", nargs="+", default=["f16", "q8_0"], help="for fidelity")
    parser.add_argument("--threads", type=int, default=0, help="for fidelity")
    parser.add_argument("--minutes", type=float, default=20, help="for soak")
    parser.add_argument("--pause", type=float, default=4, help="for soak: a client's mean rest")
    parser.add_argument("--kills", type=int, default=100, help="for crash")
    parser.add_argument("--small-disk", type=Path, help="for full-disk: a folder on one to fill")
    parser.add_argument("--seconds", type=float, default=60, help="for fuzz: each fuzzer's time")
    parser.add_argument("--examples", type=int, default=100, help="for openapi: for each route")
    parser.add_argument("--seed", type=int, default=0, help="for crash, full-disk, fuzz, openapi")
    arguments = parser.parse_args()
    known = BENCHMARKS | ON_REQUEST
    if unknown := set(arguments.names) - set(known):
        parser.error(f"there is no benchmark {unknown.pop()}; choose from {', '.join(known)}")
    if arguments.text and not arguments.text.is_file():
        parser.error(f"there is no file {arguments.text}")
    names = arguments.names or BENCHMARKS
    try:
        if BENCHMARKS.keys() & names:
            arguments.model = resolve_model(arguments.model, Folders(None).models)
    except KoboldishError as error:
        parser.error(str(error))
    for name in names:
        known[name].run(arguments)


main()

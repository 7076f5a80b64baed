"""Measure koboldish beside llama-server, which is built from the same source on first use."""

import argparse
from pathlib import Path

from bench import alignment, drafts, fidelity, first_token, overhead, page, speed
from bench.roleplay import SCENARIOS
from koboldish.errors import KoboldishError
from koboldish.folders import Folders
from koboldish.models.resolve import resolve_model

BENCHMARKS = {
    "speed": speed,
    "drafts": drafts,
    "overhead": overhead,
    "align": alignment,
    "first-token": first_token,
    "fidelity": fidelity,
    "page": page,
}


def main() -> None:
    parser = argparse.ArgumentParser("./build.sh bench", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(BENCHMARKS)}; default: all")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--text", type=Path, help="a book to take prose from; default: made up")
    parser.add_argument("--rounds", type=int, default=3, help="for speed and drafts")
    parser.add_argument("--turns", type=int, default=4, help="for first-token")
    parser.add_argument("--chart", type=Path, help="for first-token: an SVG file to write")
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, help="default: all")
    parser.add_argument("--kv-types", nargs="+", default=["f16", "q8_0"], help="for fidelity")
    parser.add_argument("--threads", type=int, default=0, help="for fidelity")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {unknown.pop()}; choose from {', '.join(BENCHMARKS)}")
    if arguments.text and not arguments.text.is_file():
        parser.error(f"there is no file {arguments.text}")
    try:
        arguments.model = resolve_model(arguments.model, Folders(None).models)
    except KoboldishError as error:
        parser.error(str(error))
    for name in arguments.names or BENCHMARKS:
        BENCHMARKS[name].run(arguments)


main()

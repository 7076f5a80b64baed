"""Whether our CPU kernels change what a model predicts: llama-perplexity, with each set."""

import re
import shutil
import subprocess
import tempfile
from argparse import Namespace
from itertools import pairwise
from math import exp, log, sqrt
from operator import sub
from pathlib import Path
from statistics import mean, stdev

from bench.prose import Prose
from bench.report import Table
from buildtools.llama_cpp import install_file, native_cpu_module, perplexity_program

# Enough to bring the standard error well under the half percent that is allowed.
_CHUNKS, _CHUNK_TOKENS = 64, 512


def run(arguments: Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        built = perplexity_program()
        program, text = Path(folder, "bin", built.name), Path(folder, "text.txt")
        shutil.copytree(built.parent, program.parent)  # it needs its libraries
        prose = Prose("kernels", arguments.text).take(6 * _CHUNKS * _CHUNK_TOKENS)
        text.write_text(prose, encoding="utf-8")
        command = [program, "-m", arguments.model, "-f", text, "-c", _CHUNK_TOKENS]
        command += ["-b", _CHUNK_TOKENS, "--chunks", _CHUNKS]
        results = []
        for patched in (False, True):
            install_file(native_cpu_module(patched=patched), program.parent)
            output = subprocess.check_output(list(map(str, command)), stderr=subprocess.STDOUT)
            results.append(_losses(output))
    stock, ours = (exp(mean(losses)) for losses in results)
    error = stdev(map(sub, *results)) / sqrt(_CHUNKS)
    title = f"Perplexity of {arguments.model.name} on {_CHUNKS} chunks of {_CHUNK_TOKENS} tokens"
    table = Table(title, "llama.cpp's kernels", "ours", "change", "its standard error")
    table.row(f"{stock:.3f}", f"{ours:.3f}", f"{ours / stock - 1:+.2%}", f"{error:.2%}")


def _losses(output: bytes) -> list[float]:
    """Each chunk's mean loss, from the perplexity so far that is printed after each."""
    printed = re.findall(rb"\[(\d+)\]([\d.]+),", output)
    totals = [0, *(int(chunks) * log(float(perplexity)) for chunks, perplexity in printed)]
    return [after - before for before, after in pairwise(totals)]

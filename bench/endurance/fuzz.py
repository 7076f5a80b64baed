"""Runs the fuzzers for longer, with AddressSanitizer and UBSan in the shim.

llama.cpp is not instrumented, but its allocations and its calls of memcpy and the like are checked.
"""

import importlib.util
import os
import subprocess
import sys
from argparse import Namespace
from pathlib import Path
from xml.etree import ElementTree

from bench.report import Table
from buildtools import ROOT, environment
from buildtools.launch import PACKAGE
from buildtools.shim import build_shim

_FLAGS = "-fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS -O1 -g1"
# The fuzzers leave the samplers' numbers, and whole sessions with the cache, to these.
_ALSO = ("tests/sampler", "tests/cache/test_random_sessions.py")


def run(arguments: Namespace) -> None:
    if sys.platform != "linux":
        raise SystemExit("This needs Linux and GCC. Without sanitizers: FUZZ_SECONDS=60 pytest")
    environment.install("test")
    shim = build_shim(flags=_FLAGS)
    if not (libraries := shim.with_name("lib")).exists():
        libraries.symlink_to(PACKAGE / "lib")
    variables = {
        # Without libstdc++ from the start, the sanitizer cannot follow an exception.
        "LD_PRELOAD": " ".join(map(_compilers_library, ["libasan.so", "libstdc++.so"])),
        "ASAN_OPTIONS": "detect_leaks=0:handle_abort=1",  # Python frees little as it exits
        "PYTHONMALLOC": "malloc",  # so that the buffers we pass in have guarded ends too
        "FUZZ_SECONDS": str(arguments.seconds),
        "FUZZ_SEED": str(arguments.seed),
    }
    report = shim.with_name("fuzz.xml")
    options = ["--capture=sys", f"--junitxml={report}", "-o", "junit_family=legacy"]
    command = [sys.executable, "-m", __name__, str(shim), *options, "tests/fuzz", *_ALSO]
    if subprocess.call(command, cwd=ROOT, env=os.environ | variables):
        raise SystemExit("After a crash, .pytest_cache/d/fuzz/last-case.txt repeats its case.")
    table = Table("No fault was found", "Fuzzer", "Cases")
    for test in ElementTree.parse(report).iter("testcase"):
        for cases in test.iter("property"):
            table.row(test.get("name"), cases.get("value"))


def _compilers_library(name: str) -> str:
    command = [os.environ.get("CXX", "c++"), f"-print-file-name={name}"]
    return subprocess.check_output(command, text=True).strip()


def _test_with(shim: Path, pytest_arguments: list[str]) -> int:
    import pytest

    spec = importlib.util.spec_from_file_location("koboldish.llama._shim", shim)
    assert spec
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    return pytest.main(pytest_arguments)


if __name__ == "__main__":
    sys.exit(_test_with(Path(sys.argv[1]), sys.argv[2:]))

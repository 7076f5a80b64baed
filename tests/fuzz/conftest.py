"""The quick part of the fuzzing. `./build.sh bench fuzz` runs it for longer, under sanitizers.

FUZZ_SECONDS gives each test that long, and FUZZ_SEED is the first case's seed.
"""

import itertools
import os
import random
import time

import pytest

from koboldish.llama.model import Model
from tests.support.chat import write_polyglot


@pytest.fixture
def fuzz(request, record_property):
    """Calls `case(rng)` many times: `quick` times in the everyday suite."""

    def run(case, quick):
        first, seconds = int(os.environ.get("FUZZ_SEED", 0)), os.environ.get("FUZZ_SECONDS")
        deadline = time.monotonic() + float(seconds or 0)
        # A crash leaves no report, but it does leave this.
        note = request.config.cache.mkdir("fuzz") / "last-case.txt"
        for done in itertools.count(1):
            again = f"FUZZ_SEED={first + done - 1} FUZZ_SECONDS=0 pytest '{request.node.nodeid}'"
            note.write_text(again)
            try:
                case(random.Random(first + done - 1))
            except Exception as error:
                error.add_note(f"To repeat it: {again}")
                raise
            if time.monotonic() >= deadline if seconds else done == quick:
                break
        record_property("cases", done)

    return run


@pytest.fixture(scope="package")
def polyglot(llama_source, tmp_path_factory):
    with Model(write_polyglot(tmp_path_factory.mktemp("fuzz") / "all.gguf", llama_source)) as model:
        yield model

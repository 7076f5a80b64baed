"""Freed memory goes back to the system. Each case has a process of its own, with a new heap."""

import platform
import subprocess
import sys

import pytest

from tests.support.server import ROOT

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="tunes glibc")

# Freeing the first block teaches glibc to keep the later ones, and the last one pins them down.
PROGRAM = """
import psutil
from koboldish.heap import limit_hoarding, return_memory
{before}
size, start = 6 << 20, psutil.Process().memory_info().rss
bytearray(size)
blocks = [bytearray(size) for _ in range(20)]
del blocks[:-1]
{after}
print((psutil.Process().memory_info().rss - start) >> 20)
"""


def megabytes_kept(before="", after=""):
    program = PROGRAM.format(before=before, after=after)
    return int(subprocess.check_output([sys.executable, "-c", program], cwd=ROOT))


def test_large_blocks_go_back_as_they_are_freed():
    assert megabytes_kept(before="limit_hoarding()") < 20 < megabytes_kept()


def test_what_was_kept_goes_back_when_asked():
    assert megabytes_kept(after="return_memory()") < 20

"""Lint, types and tests, as `./build.sh test` runs them."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from buildtools import ROOT
from buildtools.commands import BuildError, say

LINTERS = (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"])


def lint_and_test(pytest_arguments: Sequence[str]) -> None:
    """Runs every check, so that one failure does not hide the next."""
    _run_all([*LINTERS, ["pytest", *pytest_arguments]])


def smoke_test(executable: Path, pytest_arguments: Sequence[str]) -> None:
    if not executable.is_file():
        raise BuildError(f"There is no {executable}. Build it first: ./build.sh")
    os.environ["KOBOLDISH_EXECUTABLE"] = str(executable)
    _run_all([["pytest", "executable/tests", *pytest_arguments]])


def check_apart(folder: str, pytest_arguments: Sequence[str]) -> None:
    """The everyday suite leaves out files named check_*: they need other projects, or a GPU."""
    _run_all([["pytest", f"tests/{folder}", "-o", "python_files=check_*.py", *pytest_arguments]])


def _run_all(commands: Sequence[Sequence[str]]) -> None:
    failed = []
    for command in commands:
        say(f"\n$ {' '.join(command)}")
        if subprocess.call([sys.executable, "-m", *command], cwd=ROOT) != 0:
            failed.append(" ".join(command))
    if failed:
        raise BuildError(f"Failed: {'; '.join(failed)}")

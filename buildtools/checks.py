"""Lint, types and tests, as `./build.sh test` runs them."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from buildtools import ROOT, wine
from buildtools.commands import BuildError, say
from buildtools.executable import WINDOWS_EXECUTABLE, stage_checkout
from buildtools.llama_cpp import PREBUILT, core, install_file, portable_cpu_modules

LINTERS = (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"])
# Playwright does not start under Wine.
IN_A_BROWSER = ("tests/web", "executable/tests/test_first_run.py")


def lint_and_test(pytest_arguments: Sequence[str]) -> None:
    """Runs every check, so that one failure does not hide the next."""
    _run_all([*LINTERS, ["pytest", *pytest_arguments]])


def smoke_test(executable: Path, pytest_arguments: Sequence[str]) -> None:
    _require(executable, "./build.sh")
    os.environ["KOBOLDISH_EXECUTABLE"] = str(executable)
    os.environ["KOBOLDISH_TEST_KERNELS"] = os.pathsep.join(map(str, portable_cpu_modules()))
    _run_all([["pytest", "executable/tests", "tests/kernels", *pytest_arguments]])


def check_under_wine(pytest_arguments: Sequence[str], *, smoke: bool) -> None:
    """In a copy of the checkout that has Windows' libraries."""
    target, stage = wine.windows_target("test"), ROOT / "build" / "wine"
    executable = WINDOWS_EXECUTABLE
    if smoke:
        _require(executable, "./build.sh windows")
    stage_checkout(stage, [], target)
    tester = core(target).program("test-llama-archs")
    for file in (tester, *stage.glob("koboldish/llama/lib/*")):
        install_file(file, stage / PREBUILT.name / "patched")
    ignored = [f"--ignore={path}" for path in IN_A_BROWSER]
    command = ["-m", "pytest", *["executable/tests"] * smoke, *ignored, *pytest_arguments]
    if wine.run_python(target, command, stage, KOBOLDISH_EXECUTABLE=wine.windows_path(executable)):
        raise BuildError("Failed: pytest under Wine")
    if smoke:  # so Linux's own browser drives the page
        os.environ["KOBOLDISH_WINE"] = json.dumps([target.python[0], dict(target.variables)])
        os.environ["KOBOLDISH_EXECUTABLE"] = str(executable)
        _run_all([["pytest", IN_A_BROWSER[1]]])


def check_apart(folder: str, pytest_arguments: Sequence[str]) -> None:
    """The everyday suite leaves out files named check_*: they need other projects, or a GPU."""
    _run_all([["pytest", f"tests/{folder}", "-o", "python_files=check_*.py", *pytest_arguments]])


def _require(executable: Path, command: str) -> None:
    if not executable.is_file():
        raise BuildError(f"There is no {executable}. Build it first: {command}")


def _run_all(commands: Sequence[Sequence[str]]) -> None:
    failed = []
    for command in commands:
        say(f"\n$ {' '.join(command)}")
        if subprocess.call([sys.executable, "-m", *command], cwd=ROOT) != 0:
            failed.append(" ".join(command))
    if failed:
        raise BuildError(f"Failed: {'; '.join(failed)}")

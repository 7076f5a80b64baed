"""Building dist/koboldish: PyInstaller's folder, packed behind a small unpacker."""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from buildtools import ROOT
from buildtools.cache import digest, locked
from buildtools.commands import run, say
from buildtools.llama_cpp import install_file
from buildtools.payload import pack
from buildtools.shim import build_shim, install_libraries
from buildtools.source import stock_source
from buildtools.toolchain import cmake_build

SUFFIX = ".exe" if sys.platform == "win32" else ""
EXECUTABLE = ROOT / "dist" / f"koboldish{SUFFIX}"
WORK = ROOT / "build" / "executable"
STAGE = WORK / "stage"


def build_executable(chosen_gpus: Sequence[str] | None) -> None:
    with locked(ROOT / "build"):
        _stage_package(chosen_gpus)
        folders = ["--workpath", str(WORK / "work"), "--distpath", str(WORK)]
        command = [sys.executable, "-P", "-m", "PyInstaller", "--noconfirm", "--clean", *folders]
        run("Running PyInstaller", [*command, ROOT / "executable" / "koboldish.spec"], cwd=STAGE)
        EXECUTABLE.parent.mkdir(exist_ok=True)
        pack(build_unpacker(), WORK / "koboldish" / EXECUTABLE.name, EXECUTABLE)
    say(f"Built {EXECUTABLE} ({EXECUTABLE.stat().st_size / 1e6:.1f} MB)")


def build_unpacker() -> Path:
    folder = ROOT / "build" / f"unpacker-{digest([str(ROOT)])}"
    options = {"CMAKE_BUILD_TYPE": "Release", "LLAMA_SOURCE": stock_source().as_posix()}
    cmake_build("the unpacker", ROOT / "executable", folder, options, ["unpacker"])
    return folder / f"unpacker{SUFFIX}"


def _stage_package(chosen_gpus: Sequence[str] | None) -> None:
    """The package as a wheel would install it, with kernels for any processor."""
    package = STAGE / "koboldish"
    shutil.rmtree(STAGE, ignore_errors=True)
    built_here = shutil.ignore_patterns("__pycache__", "_shim.*", "lib")
    shutil.copytree(ROOT / "koboldish", package, ignore=built_here)
    shutil.copytree(ROOT / "webui", package / "webui")
    install_libraries(package / "llama" / "lib", chosen_gpus, portable=True)
    install_file(build_shim(), package / "llama")

"""Building dist/koboldish: PyInstaller's folder, packed behind a small unpacker."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from buildtools import ROOT
from buildtools.cache import digest, locked
from buildtools.commands import run, say
from buildtools.licenses import notices_in
from buildtools.llama_cpp import install_file
from buildtools.payload import pack
from buildtools.shim import build_shim, install_libraries
from buildtools.source import stock_source
from buildtools.target import HOST, Target
from buildtools.toolchain import cmake_build


def executable_for(target: Target) -> Path:
    return ROOT / "dist" / target.program_name("koboldish")


EXECUTABLE = executable_for(HOST)
WINDOWS_EXECUTABLE = executable_for(Target(platform="win32"))


def build_executable(chosen_gpus: Sequence[str] | None, target: Target = HOST) -> None:
    executable, work = executable_for(target), ROOT / "build" / f"executable-{target.platform}"
    with locked(ROOT / "build"):
        shutil.rmtree(work, ignore_errors=True)
        stage_package(work / "stage", chosen_gpus, target)
        unpacker = Path(shutil.copy(build_unpacker(target), work))
        (work / "NOTICES.txt").write_text(notices_in(target.licenses), encoding="utf-8")
        # Relative paths mean the same under Wine.
        folders = [
            "--workpath",
            "../work",
            "--distpath",
            "..",
            "../../../executable/koboldish.spec",
        ]
        command = [*target.python, "-P", "-m", "PyInstaller", "--noconfirm", "--clean", *folders]
        run("Running PyInstaller", command, cwd=work / "stage", env=target.variables)
        executable.parent.mkdir(exist_ok=True)
        pack(unpacker, work / "koboldish" / executable.name, executable)
    say(f"Built {executable} ({executable.stat().st_size / 1e6:.1f} MB)")


def build_unpacker(target: Target = HOST) -> Path:
    folder = ROOT / "build" / f"unpacker-{digest([str(ROOT), target.platform])}"
    options = {"CMAKE_BUILD_TYPE": "Release", "LLAMA_SOURCE": stock_source().as_posix()}
    options |= target.cmake_options
    cmake_build("the unpacker", ROOT / "executable", folder, options, ["unpacker"])
    return folder / target.program_name("unpacker")


def stage_package(stage: Path, chosen_gpus: Sequence[str] | None, target: Target) -> None:
    """The package as a wheel would install it, with kernels for any processor."""
    package = stage / "koboldish"
    built_here = shutil.ignore_patterns("__pycache__", "_shim.*", "lib")
    shutil.copytree(ROOT / "koboldish", package, ignore=built_here)
    shutil.copytree(ROOT / "webui", package / "webui")
    install_libraries(package / "llama" / "lib", chosen_gpus, portable=True, target=target)
    install_file(build_shim(target=target), package / "llama")


def stage_checkout(stage: Path, chosen_gpus: Sequence[str] | None, target: Target) -> None:
    """The package with its tests and benchmarks, to run where nothing can be compiled."""
    shutil.rmtree(stage, ignore_errors=True)
    stage_package(stage, chosen_gpus, target)
    for name in ("bench", "buildtools", "docs", "executable", "native", "tests", "webui"):
        shutil.copytree(ROOT / name, stage / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("koboldish.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, stage)

"""Finding the compiler, CMake and Ninja, and saying what to install when one is missing."""

import functools
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path

from buildtools.commands import BuildError, run

OLDEST_CMAKE = (3, 21)
INSTALL_A_COMPILER = {
    "win32": "Install Visual Studio's Build Tools with 'Desktop development with C++'",
    "darwin": "Run: xcode-select --install",
    "linux": "Install one, for example with: sudo apt install build-essential (Debian, Ubuntu), "
    "sudo dnf install gcc-c++ (Fedora) or sudo pacman -S base-devel (Arch)",
}


def require_compiler() -> None:
    names = ["cl", "clang++"] if sys.platform == "win32" else ["c++", "g++", "clang++"]
    found = os.environ.get("CXX") or any(find_program(name) for name in names)
    if found and sys.platform == "darwin":  # a stub is always there
        found = subprocess.run(["xcode-select", "-p"], capture_output=True).returncode == 0
    if not found:
        advice = INSTALL_A_COMPILER.get(sys.platform, "Install GCC or Clang")
        raise BuildError(f"No C++ compiler was found. {advice}")
    if not Path(sysconfig.get_path("include"), "Python.h").is_file():
        raise BuildError(
            "Python's C headers are missing. Install them, for example with: "
            "sudo apt install python3-dev (Debian, Ubuntu) or sudo dnf install python3-devel"
        )


def missing_build_tools() -> list[str]:
    """The pip packages that make up for what the machine lacks."""
    missing = [] if find_program("ninja") else ["ninja"]
    return missing if _cmake_version() >= OLDEST_CMAKE else [*missing, "cmake>=3.21"]


def find_program(name: str) -> str | None:
    return shutil.which(name, path=_environment()["PATH"])


def cmake_flags(options: Mapping[str, str]) -> list[str]:
    return sorted(f"-D{name}={value}" for name, value in options.items())


def cmake(title: str, *arguments: str | Path) -> None:
    run(title, [_require("cmake"), *arguments], env=_environment())


def cmake_build(
    title: str, source: Path, build: Path, options: Mapping[str, str], targets: Sequence[str]
) -> None:
    require_compiler()
    # Ninja is named afresh each time: the one in the cache may belong to a deleted environment.
    flags = cmake_flags({**options, "CMAKE_MAKE_PROGRAM": _require("ninja")})
    cmake(f"Configuring {title}", "-G", "Ninja", "-S", source, "-B", build, *flags)
    cmake(f"Compiling {title}", "--build", build, "--parallel", str(_jobs()), "--target", *targets)


def _jobs() -> int:
    if chosen := os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL"):
        return int(chosen)
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _require(name: str) -> str:
    if found := find_program(name):
        return found
    raise BuildError(f"{name} was not found. Run: python -m buildtools setup")


def _cmake_version() -> tuple[int, ...]:
    program = find_program("cmake")
    if program is None:
        return ()
    printed = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    return tuple(int(number) for number in re.findall(r"\d+", printed)[:2])


@functools.cache
def _environment() -> dict[str, str]:
    """This process's variables, with pip's, Visual Studio's and GPU toolkits' programs in reach."""
    variables = dict(os.environ)
    if sys.platform == "win32" and not shutil.which("cl"):
        variables |= _visual_studio_variables()
    folders = [str(Path(sys.executable).parent), variables.get("PATH", os.defpath)]
    toolkits = [variables.get("VULKAN_SDK"), variables.get("CUDA_PATH"), "/usr/local/cuda"]
    folders += [str(Path(toolkit, "bin")) for toolkit in toolkits if toolkit]
    return variables | {"PATH": os.pathsep.join(folders)}


def _visual_studio_variables() -> dict[str, str]:
    """What a Developer Command Prompt would set; nothing if Visual Studio is not installed."""
    programs = Path(os.environ.get("PROGRAMFILES(X86)", ""))
    vswhere = programs / "Microsoft Visual Studio" / "Installer" / "vswhere.exe"
    if not vswhere.is_file():
        return {}
    wanted = r"VC\Auxiliary\Build\vcvarsall.bat"
    query = [str(vswhere), "-products", "*", "-sort", "-utf8", "-find", wanted]
    scripts = subprocess.run(query, capture_output=True, encoding="utf-8").stdout.splitlines()
    if not scripts:
        return {}
    command = f'cmd /u /s /c ""{scripts[0]}" {platform.machine().lower()} >nul && set"'
    printed = subprocess.run(command, capture_output=True, encoding="utf-16-le").stdout
    pairs = (line.partition("=") for line in printed.splitlines())
    return {name.upper(): value for name, _, value in pairs if name}

"""A real Windows Python under Wine, which makes Windows a target for Linux."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from buildtools import environment, mingw
from buildtools.cache import cache_folder, once
from buildtools.commands import BuildError, run
from buildtools.packages import conda_licenses, conda_prefix, pip_install
from buildtools.target import Target

PYTHON_VERSION = "3.11"
USER = "Zoë 模型"  # so that every test meets a space and other scripts in its paths
# pip judges environment markers by the machine that it runs on.
ONLY_ON_WINDOWS = ("colorama", "pefile", "pywin32-ctypes")
FOR_WINE = ("numpy<2",)  # numpy 2 calls functions that the C runtime of Wine 8 lacks


def windows_target(group: str) -> Target:
    """Its Python has koboldish's dependencies, and those of one group of pyproject.toml."""
    if sys.platform != "linux":
        raise BuildError("This builds for Windows on Linux. On Windows: python -m buildtools")
    if not (wine := shutil.which("wine")):
        raise BuildError("Wine was not found. Run: sudo apt install wine wine64")
    compilers = mingw.cmake_options()
    prefix = conda_prefix(f"windows-python-{group}", "win-64", f"python={PYTHON_VERSION}", "pip")
    pip_install(
        f"Python packages for Windows ({group})",
        prefix / "Lib" / "site-packages",
        [
            *environment.dependencies(),
            *environment.requirements(group),
            *ONLY_ON_WINDOWS,
            *FOR_WINE,
        ],
        *("--platform", "win_amd64", "--python-version", PYTHON_VERSION),
    )
    variables = {
        "WINEPREFIX": str(cache_folder() / "tools" / "wine" / "prefix"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=",  # no prompts, no menu entries
        "WINEPATH": ";".join(map(windows_path, (prefix, prefix / "Library" / "bin"))),
        "KOBOLDISH_BUILD_CACHE": windows_path(cache_folder()),
        "LC_ALL": "C.UTF-8",  # Wine spells file names in it
        "PYTHONPATH": "",
        "USER": USER,
    }

    def make_windows_10() -> None:
        run("Setting up Wine", [wine, "winecfg", "-v", "win10"], env=variables)

    once(cache_folder() / "tools" / "wine" / "done", "", make_windows_10)
    if group == "test":  # and never beside the Python that ships
        _add_random_numbers(prefix, compilers["CMAKE_C_COMPILER"])
    return Target(
        platform="win32",
        machine="amd64",
        cmake_options=compilers,
        python=(wine, str(prefix / "python.exe")),
        variables=variables,
        shim_options={"WINDOWS_PYTHON": str(prefix)},
        runtime_libraries=mingw.runtime_libraries(),
        licenses=conda_licenses(prefix) | mingw.runtime_licenses(),
    )


def _add_random_numbers(prefix: Path, compiler: str) -> None:
    source, library = Path(__file__).with_name("bcryptprimitives.c"), "bcryptprimitives.dll"
    command = [compiler, "-shared", str(source), "-ladvapi32", "-o", str(prefix / library)]
    once(prefix / f"{library}.done", "", lambda: run(f"Compiling {library}", command))


def windows_path(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


def with_pipes(*command: str) -> list[str]:
    """Under Wine, Python can start only with pipes for its standard streams."""
    return ["bash", "-c", 'exec "$@" < <(:) > >(cat) 2>&1', "-", *command]


def run_python(target: Target, arguments: Sequence[str], cwd: Path, **variables: str) -> int:
    variables = os.environ | dict(target.variables) | variables
    return subprocess.call(with_pipes(*target.python, *arguments), cwd=cwd, env=variables)

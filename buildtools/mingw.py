"""Compiling our C++ for Windows on another system, to catch what is not portable."""

from buildtools import ROOT
from buildtools.commands import BuildError
from buildtools.source import stock_source
from buildtools.toolchain import cmake_build, find_program

COMPILERS = ("x86_64-w64-mingw32-g++-posix", "x86_64-w64-mingw32-g++")


def cross_compile() -> None:
    """The shim is compiled but not linked: that would take all of llama.cpp, and Python."""
    compiler = next(filter(None, map(find_program, COMPILERS)), None)
    if compiler is None:
        raise BuildError("MinGW was not found. Run: sudo apt install g++-mingw-w64-x86-64-posix")
    options = {
        "CMAKE_SYSTEM_NAME": "Windows",
        "CMAKE_CXX_COMPILER": compiler,
        "LLAMA_SOURCE": stock_source().as_posix(),
        "WARNINGS_AS_ERRORS": "ON",
    }
    for folder, target in (("native", "shim"), ("executable", "unpacker")):
        build = ROOT / "build" / f"mingw-{target}"
        cmake_build(f"the {target} for Windows", ROOT / folder, build, options, [target])

"""Building the shim, with llama.cpp's libraries beside it."""

import sys
import sysconfig
from pathlib import Path

from buildtools import ROOT, llama_cpp
from buildtools.cache import locked
from buildtools.llama_cpp import install_file
from buildtools.toolchain import cmake_build

PACKAGE = ROOT / "koboldish" / "llama"
MODULE = "_shim" + sysconfig.get_config_var("EXT_SUFFIX")


def llama_options() -> dict[str, str]:
    """What native/CMakeLists.txt needs to know of llama.cpp."""
    core = llama_cpp.core()
    return {"LLAMA_SOURCE": core.source.as_posix(), "LLAMA_BUILD": core.folder.as_posix()}


def build_shim(*, strict: bool) -> None:
    for file in [*llama_cpp.core_libraries(), llama_cpp.native_cpu_module()]:
        install_file(file, PACKAGE / "lib")
    folder = ROOT / "build" / f"shim-{sys.implementation.cache_tag}"
    options = llama_options() | {
        "CMAKE_BUILD_TYPE": "Release",
        "Python_EXECUTABLE": Path(sys.executable).as_posix(),
        "WARNINGS_AS_ERRORS": "ON" if strict else "OFF",
    }
    with locked(folder):
        cmake_build("the shim", ROOT / "native", folder, options, ["_shim"])
        install_file(folder / MODULE, PACKAGE)

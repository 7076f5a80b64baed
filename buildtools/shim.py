"""Building the shim, with llama.cpp's libraries beside it."""

import os
import sys
import sysconfig
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from buildtools import ROOT, gpus, llama_cpp
from buildtools.cache import digest, locked
from buildtools.commands import BuildError, say
from buildtools.launch import PACKAGE, STAMP, native_state
from buildtools.llama_cpp import install_file
from buildtools.source import source_version, workspace
from buildtools.target import HOST, Target
from buildtools.toolchain import cmake_build
from buildtools.toolkits import fetched_libraries

GPU_CHOICE = ROOT / "build" / "gpus.txt"


def set_up_checkout(gpu_flags: Sequence[str] | None = None, *, strict: bool = False) -> None:
    """Make `koboldish.llama` importable. GPUs chosen by flag hold for later builds too."""
    if not workspace().exists():
        say("The first set-up compiles llama.cpp. It takes some minutes, and happens once.")
    with locked(ROOT / "build"):
        state = native_state()
        chosen_gpus = gpus.asked_for() if gpu_flags is None else gpu_flags
        if chosen_gpus is None and GPU_CHOICE.is_file():
            chosen_gpus = GPU_CHOICE.read_text().split()
        install_libraries(PACKAGE / "lib", chosen_gpus, portable=False)
        install_file(build_shim(strict=strict), PACKAGE)
        if gpu_flags is not None:
            GPU_CHOICE.write_text(" ".join(gpu_flags))
        STAMP.write_text(state)


def prepare_wheel(folder: Path) -> None:
    """Provide what native/CMakeLists.txt reads when pip runs it."""
    portable = os.environ.get("KOBOLDISH_PORTABLE", "0") != "0"
    install_libraries(folder / "lib", gpus.asked_for(), portable=portable)
    lines = [f"set({name} [[{value}]])\n" for name, value in _llama_options().items()]
    (folder / "llama.cmake").write_text("".join(lines), encoding="utf-8")


def install_libraries(
    folder: Path, chosen_gpus: Sequence[str] | None, *, portable: bool, target: Target = HOST
) -> None:
    """Leave in `folder` llama.cpp's libraries and the wanted back ends, and no other back end."""
    if chosen_gpus is None and not portable:
        files = _detected_gpu_modules()
    else:  # first, so that a missing toolkit is found out at once
        names = gpus.built_in() if chosen_gpus is None else chosen_gpus
        files = [llama_cpp.gpu_module(name, portable=portable, target=target) for name in names]
    files += [*llama_cpp.core_libraries(target), llama_cpp.rpc_module(target)]
    files += llama_cpp.portable_cpu_modules(target) if portable else [llama_cpp.native_cpu_module()]
    files += target.runtime_libraries
    for file in files:
        install_file(file, folder)
    for stale in set(folder.glob("*ggml-*")) - {folder / file.name for file in files}:
        stale.unlink()
    for link in filter(Path.is_symlink, list(folder.iterdir())):
        link.unlink()
    for library in chain.from_iterable(map(fetched_libraries, files)):  # too large to copy
        (folder / library.name).symlink_to(library)


def build_shim(*, strict: bool = False, flags: str = "", target: Target = HOST) -> Path:
    """With `flags` for the compiler and the linker, it is built in a folder of its own."""
    # CMake's folder cannot follow a moved checkout, another Python or another llama.cpp.
    options = _llama_options(target) | {"Python_EXECUTABLE": Path(sys.executable).as_posix()}
    options |= {**target.cmake_options, **target.shim_options}
    if flags:
        options |= {"CMAKE_CXX_FLAGS_RELEASE": flags, "CMAKE_MODULE_LINKER_FLAGS": flags}
    folder = ROOT / "build" / f"shim-{digest([str(ROOT), sys.version, *options.values()])}"
    options |= {"CMAKE_BUILD_TYPE": "Release"}
    if strict:  # and it stays so, or alternating commands would recompile everything
        options["WARNINGS_AS_ERRORS"] = "ON"
    cmake_build("the shim", ROOT / "native", folder, options, ["_shim"])
    return folder / f"_shim{'.pyd' if target.is_cross else sysconfig.get_config_var('EXT_SUFFIX')}"


def _detected_gpu_modules() -> list[Path]:
    """Nobody asked for these, so a toolkit that does not work must not stop the set-up."""
    modules = []
    for name in gpus.detected():
        say(f"Found the {name} toolkit. To build without it, set KOBOLDISH_GPU=none.")
        try:
            gpus.require_toolkit(name)
            modules.append(llama_cpp.gpu_module(name, portable=False))
        except BuildError as error:
            say(f"{error}\nGoing on without {name}. To try again: python -m buildtools setup")
    return modules


def _llama_options(target: Target = HOST) -> dict[str, str]:
    core = llama_cpp.core(target)
    folders = {"LLAMA_SOURCE": core.source.as_posix(), "LLAMA_BUILD": core.folder.as_posix()}
    return folders | {"LLAMA_VERSION": source_version()}

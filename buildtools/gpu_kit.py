"""dist/gpu-kit: the GPU's checks, for a Linux machine with only a driver, and no network.

It holds a Python, a staged checkout and llama-server. bench/gpu_kit.py has its steps.
"""

import lzma
import os
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Sequence
from pathlib import Path

from buildtools import ROOT, environment, llama_cpp
from buildtools.cache import locked
from buildtools.commands import BuildError, run, say
from buildtools.executable import stage_checkout
from buildtools.llama_cpp import PREBUILT, install_file
from buildtools.packages import conda_prefix, pip_install
from buildtools.target import HOST

KIT = ROOT / "dist" / "gpu-kit"
LARGEST_BYTES = 60_000_000
ANY_AMPERE_OR_LATER = "80-virtual"  # the driver compiles it for the card, on first use
# cuBLAS alone is ten times the kit, so CUDA runs only where the machine has it.
CARRIED = ("libcudart.so", "libgomp.so", "libvulkan.so")
UNUSED = (
    "__pycache__ *.a *.pyi include pkgconfig terminfo idlelib tkinter lib2to3 ensurepip pydoc_data "
    "config-3* tcl* tk* itcl* tdbc* libtcl* libtk* libpython* libgomp.so* hf_xet* f2py test tests "
    "distutils thread2* sqlite3.* _test* _codecs_* _simd* *curses* *readline* libtinfo* libzstd* "
    "libatomic* libitm* PIL pillow* lxml* docx chardet* *__mypyc* fsspec libgcc_s* "
    "libquadmath.so* sboms RECORD"
)
PYTESTS_LEXERS = ("__init__", "_mapping", "diff", "python")


def build_gpu_kit(chosen_gpus: Sequence[str]) -> None:
    if (HOST.platform, HOST.machine) != ("linux", "x86_64"):
        raise BuildError("The GPU kit can be built only on Linux for x86-64.")
    os.environ.setdefault("CUDAARCHS", ANY_AMPERE_OR_LATER)
    work = ROOT / "build" / "gpu-kit"
    with locked(ROOT / "build"):
        stage = work / "stage"
        shutil.rmtree(stage, ignore_errors=True)
        _stage_programs(stage, chosen_gpus)
        _stage_python(stage, work / "packages")
        _strip(stage)
        say("Compressing the kit...")
        KIT.mkdir(parents=True, exist_ok=True)
        _compress(stage, KIT / "kit.tar.xz")
    shutil.copy(ROOT / "buildtools" / "gpu_kit.sh", KIT / "run")
    size = sum(file.stat().st_size for file in KIT.iterdir())
    say(f"Built {KIT} ({size / 1e6:.1f} MB)")
    if size > LARGEST_BYTES:
        raise BuildError("That is over 60 MB. Name one architecture in CUDAARCHS, or one back end.")


def _stage_programs(stage: Path, chosen_gpus: Sequence[str]) -> None:
    checkout = stage / "checkout"
    stage_checkout(checkout, chosen_gpus, HOST)
    ours = sorted((checkout / "koboldish" / "llama" / "lib").iterdir())
    _carry_libraries(ours, stage / "lib")
    for link in filter(Path.is_symlink, ours):  # into this machine's toolkit
        link.unlink()
    ours = list(filter(Path.exists, ours))
    stock = llama_cpp.stock_core()
    server = [stock.program("llama-server"), *stock.folder.glob("bin/lib*.so")]
    programs = {
        "patched": [llama_cpp.core().program("test-llama-archs")],
        "stock": [file for file in server if not file.name.startswith("libggml-cpu")],
    }
    for name, files in programs.items():
        folder = checkout / PREBUILT.name / name
        for file in files:
            install_file(file, folder)
        for library in ours:  # both use the same back ends
            if not (folder / library.name).exists():
                (folder / library.name).symlink_to(os.path.relpath(library, folder))


def _carry_libraries(ours: Sequence[Path], folder: Path) -> None:
    folder.mkdir()
    needed = subprocess.run(["ldd", *ours], capture_output=True, text=True).stdout.split()
    for file in {Path(word) for word in needed if word.startswith("/")}:
        if file.name.startswith(CARRIED) and file.is_file():
            shutil.copy(file, folder)


def _stage_python(stage: Path, packages: Path) -> None:
    version = "{}.{}".format(*sys.version_info)
    prefix = conda_prefix("linux-python", "linux-64", f"python={version}")
    pip_install(
        "the kit's packages", packages, [*environment.dependencies(), "hypothesis", "pytest"]
    )
    unused = shutil.ignore_patterns(*UNUSED.split(), "site-packages")
    shutil.copytree(prefix / "lib", stage / "python" / "lib", symlinks=True, ignore=unused)
    (stage / "python" / "bin").mkdir()
    shutil.copy(prefix / "bin" / "python3", stage / "python" / "bin")
    shutil.copytree(packages, stage / "packages", ignore=unused)
    for lexer in list(stage.glob("packages/pygments/lexers/*.py")):
        if lexer.stem not in PYTESTS_LEXERS:
            lexer.unlink()


def _strip(stage: Path) -> None:
    """Not numpy's: once stripped, its OpenBLAS no longer loads."""
    files = {*stage.glob("python/bin/*"), *stage.rglob("*.so*"), *stage.glob("*/prebuilt/*/*")}
    chosen = [
        file for file in files - {*stage.glob("packages/numpy*/**/*")} if not file.is_symlink()
    ]
    run("Stripping", ["strip", *(file for file in chosen if file.read_bytes()[1:4] == b"ELF")])


def _compress(stage: Path, archive: Path) -> None:
    """In order of name, so that a stock library costs little after its patched twin."""
    filters = [
        {"id": lzma.FILTER_X86},
        {"id": lzma.FILTER_LZMA2, "preset": 9 | lzma.PRESET_EXTREME},
    ]
    with lzma.open(archive, "w", filters=filters) as xz, tarfile.open(fileobj=xz, mode="w") as tar:
        for path in sorted(stage.rglob("*"), key=lambda path: (path.suffix, path.name)):
            tar.add(path, path.relative_to(stage), recursive=False)

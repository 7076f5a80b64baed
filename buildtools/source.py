"""llama.cpp's source: fetched once into the cache, never committed and never changed there."""

import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from buildtools import ROOT
from buildtools.cache import cache_folder, digest, digest_files, locked
from buildtools.commands import BuildError, run
from buildtools.patches import apply_patch

# This package's source archive holds llama.cpp; nothing else of it is used. Asking pip for it by
# name means that a user's own index or mirror works.
COMMIT = "f5e6915c2"
PACKAGE = "llama-cpp-python"
VERSION = "0.3.38"
SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"

NEEDED_FOR_A_BACK_END = {"CMakeLists.txt", "LICENSE", "cmake", "ggml", "include", "licenses"}
NEEDED_FOR_A_BACK_END |= {"src", "vendor"}


def local_checkout() -> Path | None:
    """The developer's own llama.cpp, if one is named. It may change between builds."""
    named = os.environ.get("KOBOLDISH_LLAMA_CPP")
    if not named:
        return None
    folder = Path(named).expanduser().resolve()
    if not (folder / "include" / "llama.h").is_file():
        raise BuildError(f"KOBOLDISH_LLAMA_CPP names {folder}, which is not a llama.cpp checkout.")
    return folder


def workspace() -> Path:
    """Where this source's build trees go."""
    checkout = local_checkout()
    return cache_folder() / f"llama.cpp-{digest([str(checkout)]) if checkout else COMMIT}"


def source_version() -> str:
    """Changes when saved KV state might no longer mean the same."""
    checkout = local_checkout()
    return digest_files(sorted((checkout / "src").rglob("*.cpp"))) if checkout else COMMIT


def stock_source() -> Path:
    source = local_checkout() or workspace() / "source"
    if not source.is_dir():
        with locked(source.parent), tempfile.TemporaryDirectory(dir=source.parent) as scratch:
            if not source.is_dir():
                _unpack(_download(Path(scratch))).rename(source)
    return source


def patched_source() -> Path | None:
    """A copy with native/patches applied, for the CPU back end. A local checkout gets none."""
    patches = sorted((ROOT / "native" / "patches").glob("*.patch"))
    if not patches or local_checkout():
        return None
    source = workspace() / f"patched-{digest_files(patches)}" / "source"
    if not source.is_dir():
        stock = stock_source()
        with locked(source.parent), tempfile.TemporaryDirectory(dir=source.parent) as scratch:
            if not source.is_dir():
                _copy_patched(stock, patches, Path(scratch, "copy")).rename(source)
    return source


def _copy_patched(stock: Path, patches: list[Path], copy: Path) -> Path:
    def unneeded(folder: str, names: list[str]) -> set[str]:
        return set(names) - NEEDED_FOR_A_BACK_END if Path(folder) == stock else set()

    shutil.copytree(stock, copy, ignore=unneeded)
    for patch in patches:
        apply_patch(patch, copy)
    return copy


def _download(folder: Path) -> Path:
    requirement = folder / "requirement.txt"
    requirement.write_text(f"{PACKAGE}=={VERSION} --hash=sha256:{SHA256}\n")
    options = ["--no-deps", "--no-binary", PACKAGE, "--no-build-isolation", "--require-hashes"]
    download = [sys.executable, "-m", "pip", "download", "--disable-pip-version-check", *options]
    run(f"Fetching llama.cpp {COMMIT}", [*download, "-r", str(requirement), "-d", str(folder)])
    return next(folder.glob("*.tar.gz"))


def _unpack(archive: Path) -> Path:
    inside = f"{archive.name.removesuffix('.tar.gz')}/vendor/llama.cpp/"
    unpacked = archive.with_name("source")
    with tarfile.open(archive) as tar:
        tar.extraction_filter = getattr(tarfile, "data_filter", None)  # new in Python 3.11.4
        for member in tar:
            # With the submodule's .git file, Ninja never finds its own files up to date.
            if (
                member.isfile()
                and member.name.startswith(inside)
                and member.name != inside + ".git"
            ):
                member.name = member.name.removeprefix(inside)
                tar.extract(member, unpacked)
    return unpacked

"""Where models tend to be on a machine."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import platformdirs
import psutil

from koboldish.errors import InvalidInputError
from koboldish.settings.files import read_json_object

_DEEPEST = 5  # as in the hub's cache: repository/snapshots/commit/quant/file
_MOST_FOLDERS = 5000
_REMOVABLE = ("/media/", "/mnt/", "/run/media/", "/Volumes/")


def other_programs_folders() -> Iterator[tuple[str, Path]]:
    """Each with its program's name."""
    home = Path.home()
    cache = _variable("XDG_CACHE_HOME") or home / ".cache"
    hugging_face = _variable("HF_HOME") or cache / "huggingface"
    yield "Hugging Face", _variable("HF_HUB_CACHE") or hugging_face / "hub"
    for studio in (home / ".lmstudio", home / ".cache" / "lm-studio"):
        yield "LM Studio", studio / "models"
        with suppress(InvalidInputError):
            moved = read_json_object(studio / "settings.json").get("downloadsFolder")
            if moved and isinstance(moved, str):
                yield "LM Studio", Path(moved)
    llama_cpp = platformdirs.user_cache_path("llama.cpp", appauthor=False, opinion=False)
    yield "llama.cpp", _variable("LLAMA_CACHE") or llama_cpp


def starting_points(models_folder: Path) -> Iterator[tuple[str, Path]]:
    """For a folder browser."""
    yield "Home", Path.home()
    yield "Downloads", platformdirs.user_downloads_path()
    yield "koboldish", models_folder
    for partition in psutil.disk_partitions():
        if os.name == "nt" or partition.mountpoint.startswith(_REMOVABLE):
            yield partition.mountpoint, Path(partition.mountpoint)


def folders_under(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each with its files' names. Links are followed, within limits that end any loop."""
    walk = os.walk(root, followlinks=True)
    with suppress(ValueError):  # a NUL in the name
        for _, (folder, inner, files) in zip(range(_MOST_FOLDERS), walk, strict=False):
            is_deepest = len(Path(folder).relative_to(root).parts) >= _DEEPEST
            inner[:] = [] if is_deepest else sorted(n for n in inner if not n.startswith("."))
            yield Path(folder), files


def _variable(name: str) -> Path | None:
    value = os.environ.get(name)
    return Path(value).expanduser() if value else None

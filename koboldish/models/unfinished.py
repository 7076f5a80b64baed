"""A note beside each download that has not ended, so that it can be offered again."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from koboldish.models.names import HubName


class _Note(msgspec.Struct):
    version: Literal[1]
    model: str
    size_bytes: int
    files: list[str]  # where its bytes may be, whole or partial


class Unfinished(NamedTuple):
    model: str
    size_bytes: int
    downloaded_bytes: int


@contextmanager
def noted_as_unfinished(
    name: HubName, size_bytes: int, files: Sequence[Path], folder: Path
) -> Iterator[None]:
    """The note stays unless the block reaches its end."""
    relative = [file.relative_to(folder).as_posix() for file in files]
    path = folder / f".{hashlib.sha256(relative[0].encode()).hexdigest()[:8]}.unfinished"
    path.write_bytes(msgspec.json.encode(_Note(1, str(name), size_bytes, relative)))
    yield
    path.unlink(missing_ok=True)


def unfinished_downloads(models_folder: Path) -> Iterator[Unfinished]:
    for path in sorted(models_folder.glob("*/*/.*.unfinished")):
        with suppress(OSError, ValueError):
            note = msgspec.json.decode(path.read_bytes(), type=_Note)
            files = (path.parent / name for name in note.files)
            if here := sum(file.stat().st_size for file in files if file.is_file()):
                yield Unfinished(note.model, note.size_bytes, min(here, note.size_bytes))

"""The disk tier: one folder for each key, written by a thread of its own."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from koboldish.engine.cache import files
from koboldish.engine.cache.conversations import Turn
from koboldish.engine.cache.span import Span

log = logging.getLogger("koboldish.cache")

_MAX_UNWRITTEN_BYTES = 4 << 30  # a disk that falls this far behind is given nothing more
_KINDS = ("span", "turn", "part")

Item = TypeVar("Item", Span, Turn)


def cache_files(root: Path) -> Iterator[Path]:
    """The files under `root` that are the cache's own, for any model."""
    for kind in _KINDS:
        yield from root.glob(f"{'[0-9a-f]' * 32}/*.{kind}")


def clear_folder(root: Path) -> None:
    for path in list(cache_files(root)):
        _delete(path)


class Disk:
    """Any file may vanish at any time; that costs only cache."""

    def __init__(self, root: Path, key: bytes) -> None:
        self.root = root
        self.sizes: dict[int, int] = {}  # of this key's spans and turns, by id
        self._key = key
        self._folder = root / key.hex()
        self._unwritten: dict[int, bytes] = {}
        self._writer = ThreadPoolExecutor(1, "cache-writer")
        self._has_warned = False
        # Other models' files share the budget, and are the first to go. The oldest is last.
        self._foreign: list[tuple[float, int, Path]] = []
        for path in cache_files(root):
            with suppress(OSError):
                if path.suffix == ".part":
                    path.unlink()
                elif path.parent != self._folder:
                    self._foreign.append((path.stat().st_mtime, path.stat().st_size, path))
        self._foreign.sort(reverse=True)

    @property
    def used_bytes(self) -> int:
        return sum(self.sizes.values()) + sum(size for _, size, _ in self._foreign)

    def find_spans(self) -> list[Span]:
        return self._find("span", files.read_span)

    def find_turns(self) -> list[Turn]:
        return self._find("turn", files.read_turn)

    def read(self, span: Span) -> bytes | None:
        with suppress(files.DamagedFileError):
            return self._unwritten.get(span.id) or files.read_state(self._path(span), self._key)
        return None

    def write(self, item: Span | Turn, state: bytes = b"") -> None:
        if sum(map(len, list(self._unwritten.values()))) < _MAX_UNWRITTEN_BYTES:
            record = files.encode(item)
            self.sizes[item.id] = files.HEADER_BYTES + len(record) + len(state)
            if state:
                self._unwritten[item.id] = state
            self._writer.submit(self._write, item, record)

    def delete(self, item: Span | Turn) -> int:
        """Returns the bytes freed."""
        if item.id in self.sizes:
            self._unwritten.pop(item.id, None)
            self._writer.submit(_delete, self._path(item))
        return self.sizes.pop(item.id, 0)

    def delete_foreign(self, wanted: int) -> int:
        freed = 0
        while self._foreign and freed < wanted:
            _, size, path = self._foreign.pop()
            self._writer.submit(_delete, path)
            freed += size
        return freed

    def clear(self) -> None:
        self._unwritten.clear()
        self.sizes.clear()
        self._foreign.clear()
        self._writer.submit(clear_folder, self.root).result()

    def close(self) -> None:
        """Wait until all is written."""
        self._writer.shutdown()

    def _path(self, item: Span | Turn) -> Path:
        return self._folder / files.file_name(item.id, "span" if isinstance(item, Span) else "turn")

    def _find(self, kind: str, read: Callable[[Path, bytes], Item]) -> list[Item]:
        found = []
        for path in self._folder.glob(f"*.{kind}"):
            try:
                item = read(path, self._key)
                self.sizes[item.id] = path.stat().st_size
                found.append(item)
            except (files.DamagedFileError, OSError):
                _delete(path)
        return found

    def _write(self, item: Span | Turn, record: bytes) -> None:
        state = self._unwritten.get(item.id, b"")
        if item.id not in self.sizes:
            return  # evicted while it waited
        try:
            for folder in (self.root, self._folder):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            files.write(self._path(item), self._key, record, state)
        except OSError as error:
            if not self._has_warned:
                self._has_warned = True
                log.warning(
                    "Cannot write the prompt cache in %s: %s. Prompts will be read again after a "
                    "restart. Free some space there, or turn it off with --cachedisk 0.",
                    self.root,
                    error.strerror,
                )
        finally:
            self._unwritten.pop(item.id, None)


def _delete(path: Path) -> None:
    with suppress(OSError):  # already gone, or open in another process
        path.unlink()

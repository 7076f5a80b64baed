"""The per-user build cache, which all checkouts share, and the stamps that let work be skipped."""

import errno
import hashlib
import os
import platform
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from buildtools.commands import say


def cache_folder() -> Path:
    if chosen := os.environ.get("KOBOLDISH_BUILD_CACHE"):
        return Path(chosen).expanduser().resolve()
    if sys.platform == "win32":
        base = Path(os.environ.get("LOCALAPPDATA") or Path.home() / "AppData" / "Local")
    elif sys.platform == "darwin":
        base = Path.home() / "Library" / "Caches"
    else:
        base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return base / "koboldish" / "build"


def digest(parts: Iterable[str]) -> str:
    return hashlib.sha256(" ".join(parts).encode(errors="replace")).hexdigest()[:8]


def digest_files(files: Iterable[Path]) -> str:
    return digest(file.name + hashlib.sha256(file.read_bytes()).hexdigest() for file in files)


def processor() -> str:
    """Changes when code compiled for this machine's processor might no longer run."""
    details = Path("/proc/cpuinfo")
    if details.is_file():
        features = re.search(r"^(?:flags|Features)\s*:(.*)", details.read_text(), re.MULTILINE)
        return features[1] if features else platform.machine()
    return os.environ.get("PROCESSOR_IDENTIFIER", platform.machine())


def is_done(stamp: Path, key: str) -> bool:
    return stamp.is_file() and stamp.read_text(encoding="utf-8") == key


def once(stamp: Path, key: str, work: Callable[[], None]) -> None:
    """Do `work` unless it was last finished for the same key. Interrupted work leaves no stamp."""
    if is_done(stamp, key):
        return
    with locked(stamp.parent):
        if not is_done(stamp, key):
            stamp.unlink(missing_ok=True)
            work()
            stamp.write_text(key, encoding="utf-8")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other builds out of `folder`. The system releases the lock if this process dies."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("wb") as file:
        if not _try_lock(file):
            say(f"Waiting for another build in {folder}...")
            while not _try_lock(file):
                time.sleep(0.5)
        yield


def _try_lock(file: IO[bytes]) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno not in (errno.EAGAIN, errno.EACCES, 0):  # Wine names no cause
            raise
        return False
    return True

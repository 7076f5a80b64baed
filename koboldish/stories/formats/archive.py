"""ZIP files, read in memory and only when what they unpack to is in proportion."""

import io
import struct
import zipfile
import zlib
from collections.abc import Mapping

from koboldish.errors import InvalidInputError

_MEGABYTE = 2**20
_ALWAYS_ALLOWED = 32 * _MEGABYTE
_MAX_RATIO = 30
_MAX_UNPACKED = 2048 * _MEGABYTE
_MAX_FILES = 60_000


def is_zip(data: bytes) -> bool:
    """A CHARX may follow a picture, so its end tells as well as its start."""
    return data.startswith(b"PK\3\4") or b"PK\5\6" in data[-1024:]


def _allowance(packed_size: int) -> int:
    return min(max(_ALWAYS_ALLOWED, _MAX_RATIO * packed_size), _MAX_UNPACKED)


def read_zip(data: bytes) -> dict[str, bytes]:
    if data.count(b"PK\1\2") > _MAX_FILES:  # before zipfile makes an object for each
        raise InvalidInputError(f"This ZIP holds over {_MAX_FILES:,} files. Import a single card.")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = [member for member in archive.infolist() if member.filename.strip("/")]
            _refuse_bombs(members, len(data))
            return {m.filename: _read(archive, m) for m in members if not m.is_dir()}
    except (zipfile.BadZipFile, zlib.error, struct.error, EOFError, ValueError, RuntimeError) as e:
        raise InvalidInputError(f"This ZIP cannot be read ({e}). Download it again.") from e


def _refuse_bombs(members: list[zipfile.ZipInfo], packed_size: int) -> None:
    if (size := sum(member.file_size for member in members)) > _allowance(packed_size):
        raise InvalidInputError(
            f"This ZIP would unpack to {size // _MEGABYTE:,} MB, far more than a card or a save "
            "of its size, so it was not opened. Get the file from its author again."
        )
    # zipfile cannot bound the output of the other methods.
    if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
        raise InvalidInputError("This ZIP uses an unusual compression. Pack it again with Deflate.")


def _read(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    with archive.open(member) as file:
        return file.read(member.file_size + 1)  # bounded, should the stated size be a lie


def write_zip(files: Mapping[str, bytes]) -> bytes:
    """A ZIP that `read_zip` accepts, however well its contents compress."""
    packed = _pack(files, zipfile.ZIP_DEFLATED)
    if sum(map(len, files.values())) > _allowance(len(packed)):
        return _pack(files, zipfile.ZIP_STORED)
    return packed


def _pack(files: Mapping[str, bytes], method: int) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for path, data in files.items():
            archive.writestr(path, data)
    return buffer.getvalue()

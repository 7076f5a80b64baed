"""Appending a folder to the unpacker (executable/unpacker.cpp), which makes one file of both.

After the unpacker come each file's zlib stream, an index with a line for each, and a trailer.
"""

import hashlib
import shutil
import zlib
from pathlib import Path

TRAILER_BYTES = 64


def pack(unpacker: Path, program: Path, output: Path) -> None:
    """Pack the folder that `program` is in, to run `program`."""
    folder = program.parent
    others = [path for path in folder.rglob("*") if path.is_symlink() or path.is_file()]
    others.remove(program)
    partial = Path(shutil.copy(unpacker, output.with_suffix(".partial")))
    version = hashlib.sha256()
    index = b""
    with partial.open("ab") as file:
        for path in [program, *sorted(others)]:
            kind = "l" if path.is_symlink() else "f"
            content = bytes(path.readlink()) if path.is_symlink() else path.read_bytes()
            packed = zlib.compress(content)
            sizes = f"{len(packed)} {len(content)} {zlib.adler32(content)}"
            index += (
                f"{kind} {file.tell()} {sizes} {path.relative_to(folder).as_posix()}\n".encode()
            )
            file.write(packed)
            version.update(packed)
        version.update(index)
        trailer = f"koboldish {version.hexdigest()[:16]} {file.tell()} {len(index)}"
        file.write(index + trailer.ljust(TRAILER_BYTES).encode())
    partial.replace(output)

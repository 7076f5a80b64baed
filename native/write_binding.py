"""Write the cffi module's C source from the shim's headers: write_binding.py OUTPUT HEADER..."""

import re
import sys
from pathlib import Path

from cffi import FFI

# cffi has no preprocessor.
DIRECTIVES = re.compile(r"^[ \t]*#(?:.*\\\n)*.*$|\bKB_(?:BEGIN|END)\b", re.MULTILINE)
INCLUDE = re.compile(r'^#include "(.+)"', re.MULTILINE)


def declarations(header: Path, seen: set[Path]) -> str:
    """The header's declarations, after those of the headers it includes."""
    if header in seen:
        return ""
    seen.add(header)
    text = header.read_text(encoding="utf-8")
    included = [declarations(header.with_name(name), seen) for name in INCLUDE.findall(text)]
    return "\n".join([*included, DIRECTIVES.sub("", text)])


def write_binding(output: str, headers: list[Path]) -> None:
    ffi = FFI()
    seen: set[Path] = set()
    ffi.cdef("\n".join(declarations(header, seen) for header in headers))
    ffi.set_source("koboldish.llama._shim", "\n".join(f'#include "{h.name}"' for h in headers))
    ffi.emit_c_code(output)
    Path(output).touch()  # cffi leaves an unchanged file alone, which would stay out of date


if __name__ == "__main__":
    write_binding(sys.argv[1], [Path(name) for name in sys.argv[2:]])

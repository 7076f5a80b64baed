"""Applying unified diffs. Windows has no `patch`, and an unpacked download has no git."""

import re
from pathlib import Path

from buildtools.commands import BuildError

FILE_HEADER = re.compile(r"^--- .*\n\+\+\+ b/([^\t\n]+).*\n", re.MULTILINE)
HUNK_HEADER = re.compile(r"^@@ -\d+(?:,(\d+))? \+(\d+)(?:,(\d+))? @@.*\n", re.MULTILINE)


def apply_patch(patch: Path, folder: Path) -> None:
    _, *parts = FILE_HEADER.split(patch.read_text(encoding="utf-8"))
    if not parts:
        raise BuildError(f"{patch} changes no file. Write it with `git diff`.")
    for name, hunks in zip(parts[::2], parts[1::2], strict=True):
        file = folder / name
        patched = apply_hunks(file.read_text(encoding="utf-8") if file.exists() else "", hunks)
        if patched is None:
            raise BuildError(f"{patch.name} does not fit {name}. Redo it for this llama.cpp.")
        file.write_text(patched, encoding="utf-8", newline="\n")


def apply_hunks(text: str, hunks: str) -> str | None:
    """Each hunk goes to the exact match nearest its line number. None if one has no match."""
    lines = text.split("\n")
    for header in HUNK_HEADER.finditer(hunks):
        old_count, start, new_count = (int(number or 1) for number in header.groups())
        body = hunks[header.end() :].split("\n")
        old = [line[1:] for line in body if line[:1] in " -"][:old_count]
        new = [line[1:] for line in body if line[:1] in " +"][:new_count]
        places = [at for at in range(len(lines)) if lines[at : at + old_count] == old]
        if not places:
            return None
        _, place = min((abs(at + 1 - start), at) for at in places)
        lines[place : place + old_count] = new
    return "\n".join(lines)

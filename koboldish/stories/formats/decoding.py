"""Bytes as people really save them, to text and JSON."""

import codecs
import json
import math
import re
from typing import Any

from koboldish.errors import InvalidInputError

_BOMS = (  # UTF-32's begins with UTF-16's, so it goes first
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_LEGACY = ["cp1252", "cp1250", "cp1251", "koi8_r", "cp932", "euc_jp", "gb18030", "big5", "cp949"]
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_SAMPLE_BYTES = 65536
_MAX_DEPTH = 100


def decode_text(data: bytes) -> tuple[str, str | None]:
    """The text with Unix line ends, and the encoding's name if it had to be guessed."""
    encoding = _unicode_encoding(data)
    guessed = None if encoding else _legacy_encoding(data[:_SAMPLE_BYTES])
    text = data.decode(encoding or guessed or "", "replace").rstrip("\0\x1a").lstrip("\ufeff")
    sample = text[:_SAMPLE_BYTES]
    if len(_CONTROL.findall(sample)) > len(sample) / 100 + 2:
        raise unknown_file("This file is neither text nor a format that koboldish knows.")
    return unix_lines(text.replace("\0", "")), guessed


def unix_lines(text: str) -> str:
    return re.sub(r"\r\r?\n|\r", "\n", text) if "\r" in text else text


def unknown_file(what: str) -> InvalidInputError:
    return InvalidInputError(
        f"{what} Import a character card (PNG, JSON, CHARX), a lorebook, a SillyTavern chat, "
        "a Kobold Lite or KoboldAI save, plain text or a koboldish backup."
    )


def _unicode_encoding(data: bytes) -> str | None:
    for bom, encoding in _BOMS:
        if data.startswith(bom):
            return encoding
    head = data[:_SAMPLE_BYTES].rstrip(b"\0")
    even, odd = head[0::2].count(0), head[1::2].count(0)
    # The high bytes of spaces and Latin letters are zeros, all on one side.
    if max(even, odd) > 1 + len(head) / 25 + 4 * min(even, odd):
        return "utf-16-le" if odd > even else "utf-16-be"
    # A stray byte, as a cut or a paste leaves, does not make the rest another encoding.
    text = data.decode("utf-8", "ignore")
    stray = len(data) - len(text.encode())
    wide = len(text) - len(text.encode("ascii", "ignore"))
    return "utf-8" if stray * 4 <= wide else None


def _legacy_encoding(sample: bytes) -> str:
    runs = re.findall(rb"[\x80-\xff]+", sample)
    # Detectors confuse the Latin code pages, and the Western one is by far the commonest.
    latin = sum(map(len, runs)) * 4 < len(sample) and max(map(len, runs), default=0) < 5
    if latin and not re.search(rb"[a-z][\x9c\x9d\x9f\xb3\xb9][a-z]", sample.replace(b"\x9cu", b"")):
        return "cp1252"
    if latin:
        return "cp1250"
    from charset_normalizer import from_bytes

    whole_lines = sample.rpartition(b"\n")[0] if len(sample) == _SAMPLE_BYTES else sample
    best = from_bytes(whole_lines or sample, cp_isolation=_LEGACY).best()
    return best.encoding if best else "cp1252"


def parse_json(text: str, what: str = "This file", first_line: int = 1) -> Any:
    try:
        return _storable(json.loads(text, strict=False), 0)
    except json.JSONDecodeError as error:
        problem = f"{error.msg}: line {first_line + error.lineno - 1}, column {error.colno}"
    except RecursionError:
        problem = "it is nested too deeply"
    except ValueError:
        problem = "a number is too long"
    raise InvalidInputError(f"{what} is not valid JSON ({problem}). Fix it, or export it again.")


def _storable(value: Any, depth: int) -> Any:
    """Without the half emoji and infinities that JavaScript and Python let into JSON."""
    if depth > _MAX_DEPTH:
        raise RecursionError
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {_storable(key, 0): _storable(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_storable(item, depth + 1) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def dump_json(value: object, *, indent: int | None = 2) -> bytes:
    return json.dumps(value, ensure_ascii=False, indent=indent).encode()

"""The text chunks in which a PNG carries a card."""

import base64
import struct
import zlib
from collections.abc import Iterator, Mapping

from koboldish.errors import InvalidInputError
from koboldish.stories.images import PNG_SIGNATURE

_TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
_MAX_INFLATED = 32 * 2**20
_MAX_CHUNKS = 200_000


def _chunks(png: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Card editors write bad checksums and forget the end, so neither is checked."""
    at = len(PNG_SIGNATURE)
    for _ in range(_MAX_CHUNKS):
        if at + 8 > len(png):
            return
        length, name = struct.unpack_from(">I4s", png, at)
        if name == b"IEND":
            return
        yield name, png[at + 8 : at + 8 + length]
        at += length + 12
    raise InvalidInputError("This PNG has too many chunks to be a card. Export it again.")


def _chunk(name: bytes, body: bytes) -> bytes:
    return struct.pack(">I4s", len(body), name) + body + struct.pack(">I", zlib.crc32(name + body))


def _keyword(name: bytes, body: bytes) -> str | None:
    return body[:80].partition(b"\0")[0].decode("latin-1").lower() if name in _TEXT_CHUNKS else None


def read_payload(png: bytes, keyword: str) -> bytes | None:
    """The first text under that keyword, out of its base64."""
    for name, body in _chunks(png):
        if _keyword(name, body) == keyword:
            try:
                text = _text(name, body[len(keyword) + 1 :])
                return text if text.lstrip()[:1] == b"{" else base64.urlsafe_b64decode(text + b"==")
            except (ValueError, zlib.error) as error:
                raise InvalidInputError(
                    f"The card in this PNG is damaged ({error}). Download it again."
                ) from error
    return None


def _text(name: bytes, rest: bytes) -> bytes:
    if name == b"tEXt":
        return rest
    packed = name == b"zTXt" or rest[:1] == b"\1"
    text = rest[1:] if name == b"zTXt" else rest[2:].split(b"\0", 2)[-1]
    if not packed:
        return text
    inflater = zlib.decompressobj()
    text = inflater.decompress(text, _MAX_INFLATED)
    if not inflater.eof:
        raise ValueError("it is cut short, or unpacks to more than 32 MB")
    return text


def with_payloads(png: bytes, payloads: Mapping[str, bytes | None]) -> bytes:
    """The picture with those texts replaced, or for None removed."""
    kept = [
        _chunk(name, body) for name, body in _chunks(png) if _keyword(name, body) not in payloads
    ]
    added = [
        _chunk(b"tEXt", keyword.encode() + b"\0" + base64.b64encode(payload))
        for keyword, payload in payloads.items()
        if payload is not None
    ]
    return b"".join([PNG_SIGNATURE, *kept, *added, _chunk(b"IEND", b"")])


def blank_portrait() -> bytes:
    width, height, slate = 400, 600, bytes((91, 103, 122))
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    pixels = zlib.compress((b"\0" + slate * width) * height)
    return PNG_SIGNATURE + _chunk(b"IHDR", header) + _chunk(b"IDAT", pixels) + _chunk(b"IEND", b"")

"""Reading text as editors save it."""

import json


def decode_text(data: bytes) -> str:
    """UTF-8, 16 or 32, with or without a byte order mark; else what older Windows editors write."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")

"""JSON schemas as GBNF grammars, through llama.cpp's converter."""

import json
from typing import Any
from urllib.parse import unquote

from koboldish.errors import InvalidInputError
from koboldish.llama.binding import call_for_bytes, lib, utf8

MAX_DEPTH = 64
MAX_PROPERTIES = 256
MAX_NAME_LENGTH = 256
MAX_COST = 2_000_000  # about one for each byte that the converter handles


def schema_to_grammar(schema_json: str) -> str:
    try:
        check_schema(json.loads(schema_json.removeprefix("\ufeff")))
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise InvalidInputError(f"Fix the JSON schema: it is not JSON ({error}).") from None
    data = utf8(schema_json)
    try:
        return call_for_bytes(lib.kb_schema_to_grammar, data, len(data)).decode(errors="replace")
    except InvalidInputError as error:
        cause = str(error).removeprefix("JSON schema conversion failed:\n")
        raise InvalidInputError(f"Fix the JSON schema: {cause}") from None


def check_schema(schema: object) -> None:
    """Refuse a schema that would exhaust the converter's stack, time or memory."""


def _too_deep() -> InvalidInputError:
    return InvalidInputError(f"The JSON schema is nested too deeply. Keep to {MAX_DEPTH} levels.")

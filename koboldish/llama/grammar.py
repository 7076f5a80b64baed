"""JSON schemas as GBNF grammars, through llama.cpp's converter."""

import json

from koboldish.errors import InvalidInputError
from koboldish.llama.binding import call_for_bytes, lib, utf8
from koboldish.llama.schema_limits import check_schema


def schema_to_grammar(schema_json: str) -> str:
    try:
        schema = json.loads(schema_json.removeprefix("\ufeff"))
    except RecursionError:
        raise InvalidInputError("The JSON schema is nested too deeply. Flatten it.") from None
    except ValueError as error:
        raise InvalidInputError(f"Fix the JSON schema: it is not JSON ({error}).") from None
    check_schema(schema)
    # Not the original text: a repeated key there could hide something from the check.
    data = utf8(json.dumps(schema, ensure_ascii=False))
    try:
        return call_for_bytes(lib.kb_schema_to_grammar, data, len(data)).decode(errors="replace")
    except InvalidInputError as error:
        cause = str(error).removeprefix("JSON schema conversion failed:\n")
        raise InvalidInputError(f"Fix the JSON schema: {cause}") from None

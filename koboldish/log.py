"""The console log. It goes to standard error, so that --prompt's text stands alone."""

import logging
import re
import sys
from typing import Any

from koboldish.settings.declared import Settings

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        line = _escaped(record.message)
        if record.levelno < logging.WARNING:
            return line
        return f"{record.levelname.capitalize()}: {line}"

    def formatException(self, ei: Any) -> str:
        return "\n".join(map(_escaped, super().formatException(ei).split("\n")))


def _escaped(text: str) -> str:
    """Text from a client or a file must not move the cursor or forge a line."""
    return _CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], text)


def start_log(settings: Settings) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter())
    logging.basicConfig(handlers=[handler], force=True)
    in_terminal = settings.cli or bool(settings.prompt)
    if settings.debugmode > 0:
        logging.getLogger("koboldish").setLevel(logging.DEBUG)
        return
    logging.getLogger("koboldish").setLevel(logging.INFO)
    # A client's malformed HTTP gets its 400; the traceback would only alarm, and may quote it.
    logging.getLogger("aiohttp").setLevel(logging.CRITICAL)
    if settings.quiet or in_terminal:
        logging.getLogger("koboldish.engine").setLevel(logging.WARNING)

"""The console log. It goes to standard error, so that --prompt's text stands alone."""

import io
import logging
import re
import sys
import traceback
from collections import deque
from pathlib import PurePath
from typing import Any

from koboldish.settings.declared import Settings

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_FRAMES_KEPT = 4
_problems: deque[str] = deque(maxlen=20)


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        line = _escaped(record.message)
        if record.levelno < logging.WARNING:
            return line
        return f"{record.levelname.capitalize()}: {line}"

    def formatException(self, ei: Any) -> str:
        return "\n".join(map(_escaped, super().formatException(ei).split("\n")))


class _ProblemList(logging.Handler):
    """Keeps a message's wording without its arguments, which may quote someone's text."""

    def emit(self, record: logging.LogRecord) -> None:
        line = f"{record.name}:{record.lineno}"
        if record.name.startswith("koboldish"):
            line += f" {record.msg}"
        if record.exc_info and (error := record.exc_info[1]):
            frames = traceback.extract_tb(error.__traceback__)[-_FRAMES_KEPT:]
            places = ", ".join(f"{PurePath(f.filename).name}:{f.lineno}" for f in frames)
            line += f" ({type(error).__name__} at {places})"
        _problems.append(line)


def recent_problems() -> list[str]:
    return list(_problems)


def _escaped(text: str) -> str:
    """Text from a client or a file must not move the cursor or forge a line."""
    return _CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], text)


def start_log(settings: Settings) -> None:
    if isinstance(sys.stderr, io.TextIOWrapper):  # redirected on Windows, it has a code page
        sys.stderr.reconfigure(encoding="utf-8", errors="backslashreplace")
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter())
    logging.basicConfig(handlers=[handler, _ProblemList(logging.WARNING)], force=True)
    in_terminal = settings.cli or bool(settings.prompt)
    if settings.debugmode > 0:
        logging.getLogger("koboldish").setLevel(logging.DEBUG)
        return
    logging.getLogger("koboldish").setLevel(logging.INFO)
    # A client's malformed HTTP gets its 400; the traceback would only alarm, and may quote it.
    logging.getLogger("aiohttp").setLevel(logging.CRITICAL)
    if settings.quiet or in_terminal:
        logging.getLogger("koboldish.engine").setLevel(logging.WARNING)

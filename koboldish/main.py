"""Where the program starts and ends. It imports little, so that a failed import is reported too."""

import logging
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from koboldish.errors import KoboldishError
from koboldish.log import start_log
from koboldish.settings.declared import Settings
from koboldish.startup.browser import show_failure

log = logging.getLogger(__name__)


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    by_mouse = _is_by_mouse(arguments)
    start_log(Settings())
    try:
        from koboldish.startup.launch import read_launch
        from koboldish.startup.program import run

        run(read_launch(arguments, by_mouse=by_mouse))
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except KoboldishError as error:
        message = str(error)
        log.error("%s", message)
    except Exception as error:
        message = f"koboldish failed: {error!r}. Please report this."
        log.exception("%s", message)
    else:
        return 0
    if by_mouse and not _has_lasting_console():
        show_failure(message)
    return 1


def _is_by_mouse(arguments: Sequence[str]) -> bool:
    """A double click passes nothing, and a drop passes the file."""
    with suppress(OSError, ValueError):
        return not arguments or (len(arguments) == 1 and Path(arguments[0]).exists())
    return False


def _has_lasting_console() -> bool:
    # On Windows the executable's unpacker holds its console open, but nothing holds Python's.
    is_held = sys.platform != "win32" or getattr(sys, "frozen", False)
    return bool(is_held and sys.stderr and sys.stderr.isatty())

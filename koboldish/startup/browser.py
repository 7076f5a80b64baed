"""Opens the user's browser: on the page, or on the reason why there is none."""

import html
import logging
import os
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

log = logging.getLogger(__name__)

_SECONDS_TO_START = 5  # some browsers never return
_FAILURE_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>koboldish could not start</title>
<body style="max-width: 40rem; margin: 4rem auto; font: 1.1rem/1.5 system-ui, sans-serif">
<h1>koboldish could not start</h1>
<p style="white-space: pre-wrap">{message}</p>
"""


def open_browser(url: str, *, wait: bool = False) -> None:
    def open_it() -> None:
        import webbrowser

        if not (_has_screen() and webbrowser.open(url)):
            log.warning("No browser was found. Open %s yourself.", url)

    opening = threading.Thread(target=open_it, daemon=True)
    opening.start()
    if wait:
        opening.join(_SECONDS_TO_START)


def show_failure(message: str) -> None:
    """For a launch whose console is absent, or closes with the program."""
    if not _has_screen():
        return
    with suppress(OSError):
        page = Path(tempfile.mkdtemp(prefix="koboldish-"), "could-not-start.html")
        text = _FAILURE_PAGE.format(message=html.escape(message))
        page.write_text(text, encoding="utf-8", errors="replace")
        open_browser(page.as_uri(), wait=True)


def _has_screen() -> bool:
    """Without one, Python would start a text browser on top of our console."""
    named = ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")
    return sys.platform in ("win32", "darwin") or any(map(os.environ.get, named))

"""Tells whether a busy port is another koboldish's, without calling whatever listens there.

Each server holds a lock named after its port. The system releases it however the server ends.
"""

import json
import ssl
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from typing import Any, Self
from urllib.error import HTTPError
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

from filelock import FileLock, Timeout

from koboldish.errors import InvalidInputError, KoboldishError
from koboldish.models.resolve import full_name
from koboldish.settings.declared import Settings

_SECONDS_TO_ANSWER = 30


class PortClaim:
    def __init__(self, folder: Path, port: int) -> None:
        self._lock = FileLock(folder / f"{port}.lock")
        self._address = folder / f"{port}.address"
        self._is_fixed = port != 0
        self._is_another_servers = False

    def __enter__(self) -> Self:
        self.take()
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def take(self, seconds: float = 0) -> None:
        self._is_another_servers = False
        try:
            if self._is_fixed:
                self._lock.acquire(timeout=seconds)
                self._address.unlink(missing_ok=True)
        except Timeout:
            self._is_another_servers = True
        except OSError:
            pass  # a second launch is then told only that the port is in use

    def announce(self, url: str) -> None:
        if self._lock.is_locked:
            with suppress(OSError):
                self._address.write_text(f"{url}\n", encoding="utf-8")

    def other_server(self) -> str:
        """Its address, or "". After a double double click, it is still about to announce it."""
        while self._is_another_servers:
            with suppress(OSError, ValueError):
                if (line := self._address.read_text(encoding="utf-8")).endswith("\n"):
                    return line.strip()
            self.take(0.05)
        return ""


def hand_over_model(url: str, settings: Settings) -> None:
    """Has the running server load what this launch was given."""
    model = full_name(settings.config or settings.model)
    _post(f"{url}/api/admin/model/load", {"model": model}, settings)


def ask_to_stop(url: str, settings: Settings) -> None:
    if not _post(f"{url}/api/extra/shutdown", {}, settings).get("success"):
        raise KoboldishError(f"The server at {url} was not started with --singleinstance. Stop it.")


def _post(url: str, body: dict[str, str], settings: Settings) -> Any:
    headers = {"Content-Type": "application/json"}
    if password := settings.adminpassword or settings.password:
        headers["Authorization"] = f"Bearer {password}".encode().decode("latin-1")
    # It is this machine's own port, and its certificate names something else.
    unchecked = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
    opener = build_opener(ProxyHandler({}), HTTPSHandler(context=unchecked))
    request = Request(url, json.dumps(body).encode(), headers)
    try:
        with opener.open(request, timeout=_SECONDS_TO_ANSWER) as reply:
            return json.load(reply)
    except HTTPError as error:
        reason = f"Status {error.code}."
        with suppress(ValueError, LookupError, TypeError):
            reason = json.load(error)["error"]["message"]
        raise InvalidInputError(f"The running koboldish refused. {reason}") from None
    except (OSError, ValueError, HTTPException) as error:
        raise KoboldishError(f"{url} does not answer ({error}). Stop that server.") from None

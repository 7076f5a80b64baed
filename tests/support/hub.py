"""A stand-in for Hugging Face on a local port, which can be told to misbehave."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from huggingface_hub import HfApi, constants, hf_hub_url


@dataclass
class Hub:
    url: str = ""
    repositories: dict[str, dict[str, bytes]] = field(default_factory=dict)
    downloads: list[tuple[str, int]] = field(default_factory=list)
    """Each request for a file: its name and the first byte asked for."""
    cut_after: list[int] = field(default_factory=list)
    """The next downloads each break off after this many bytes."""
    gate: threading.Event | None = None
    """Downloads pause halfway until it is set."""
    honours_ranges: bool = True
    corrupts: bool = False
    behind_a_login_page: bool = False
    token: str | None = None


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server.hub, unquote(urlsplit(self.path).path)
        listing = re.fullmatch(r"/api/models/(.+)/tree/main", path)
        download = re.fullmatch(r"/(.+)/resolve/main/(.+)", path)
        files = hub.repositories.get(match[1]) if (match := listing or download) else None
        if hub.behind_a_login_page:
            self._send(200, b"<html>Sign in")
        elif files is None:
            self._send(401, b"{}")
        elif listing:
            self._send(200, json.dumps([_describe(*file) for file in files.items()]).encode())
        elif hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            self._send(403, b"{}")
        else:
            self._send_file(hub, download[2], files[download[2]])

    def _send_file(self, hub, name, content):
        start = int(self.headers.get("Range", "0").removeprefix("bytes=").rstrip("-"))
        hub.downloads.append((name, start))
        start = start if hub.honours_ranges else 0
        body = (content[::-1] if hub.corrupts else content)[start:]
        self._send(206 if start else 200, body, hub.cut_after.pop(0) if hub.cut_after else None)

    def _send(self, status, body, cut_after=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        try:
            sent = body[:cut_after]
            self.wfile.write(sent[: len(sent) // 2])
            if self.server.hub.gate and "/resolve/" in self.path:
                self.server.hub.gate.wait()
            self.wfile.write(sent[len(sent) // 2 :])
        except ConnectionError:
            self.close_connection = True  # the client cancelled

    def log_message(self, *_):
        pass


def _describe(name, content):
    digest = hashlib.sha256(content).hexdigest()
    lfs = {"oid": digest, "size": len(content), "pointerSize": 130}
    return {"type": "file", "path": name, "size": len(content), "oid": digest[:40], "lfs": lfs}


@contextmanager
def serve_hub():
    """Point a process at it with HF_ENDPOINT=hub.url."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.hub = Hub(f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.hub
        finally:
            if server.hub.gate:
                server.hub.gate.set()
            server.shutdown()


@contextmanager
def hub_for_this_process(monkeypatch):
    with serve_hub() as hub:
        # HF_ENDPOINT is read at import, into both of these.
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, hub.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        assert HfApi().endpoint == hub.url and hf_hub_url("a/b", "c").startswith(hub.url)
        monkeypatch.setattr("koboldish.models.hub.SECONDS_BETWEEN_ATTEMPTS", 0)
        monkeypatch.setenv("HF_TOKEN", "not-a-real-token")
        yield hub

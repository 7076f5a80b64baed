"""Schemathesis makes up requests from the OpenAPI document, and holds the answers against it."""

import subprocess
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

from bench.endurance.own_server import own_server
from buildtools import environment
from buildtools.source import stock_source
from tests.support.chat import write_polyglot

# Not whether bad data is refused, or good data accepted: the server is lenient on purpose, and
# no schema can say what a good grammar is.
_CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_schema_conformance,unsupported_method"
)
# These would take the model away from all the others, or open files by made-up names.
_LEFT_OUT = "^/api/(extra/shutdown|admin/(quit|reload_config|model/.*|models/folder))$"


def run(arguments: Namespace) -> None:
    environment.install("openapi")
    with tempfile.TemporaryDirectory() as folder:
        model = write_polyglot(Path(folder, "model.gguf"), stock_source())
        with own_server(Path(folder), model, "--genlimit", 4, "--enableguidance") as server:
            url = f"http://127.0.0.1:{server.port}/openapi.json"
            command = [sys.executable, "-m", "schemathesis.cli", "run", url, "--checks", _CHECKS]
            command += ["--exclude-path-regex", _LEFT_OUT, "--max-redirects", "0"]
            command += ["--seed", str(arguments.seed), "--max-examples", str(arguments.examples)]
            command += ["--suppress-health-check", "all", "--request-timeout", "120"]
            failed = subprocess.call(command, cwd=folder)
            if failed or "Traceback" in server.log or server.process.poll() is not None:
                raise SystemExit(f"It found a fault. The server's log ends:\n{server.log[-4000:]}")

"""A server that can be treated badly: on loopback, with its own home folder and its own hub."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tests.support.hub import serve_hub
from tests.support.server import serve_process

REPOSITORY = "stand-in/model"
_OUTSIDE = ("XDG_", "HF_", "HUGGINGFACE_", "KCPP_")


@contextmanager
def own_server(home: Path, model: Path, *flags: object) -> Iterator[Any]:
    with serve_hub() as hub:
        hub.repositories[REPOSITORY] = {"model-F32.gguf": model.read_bytes()}
        variables = {k: v for k, v in os.environ.items() if not k.startswith(_OUTSIDE)}
        variables |= dict.fromkeys(["HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"], str(home))
        variables["HF_ENDPOINT"] = hub.url
        arguments = ("--model", model, "--datadir", home / "data", "--quiet", *flags)
        with serve_process(*arguments, env=variables) as server:
            yield server

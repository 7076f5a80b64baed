"""dist/koboldish, as a user would have it: elsewhere, alone, and with an empty environment."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

from buildtools.wine import windows_path, with_pipes
from koboldish.folders import Folders
from koboldish.models.resolve import resolve_model
from tests.support.server import TIMEOUT, Server, wait_until

# Set when Linux runs the tests, and Wine the executable.
WINE, WINE_VARIABLES = json.loads(os.environ.get("KOBOLDISH_WINE", "[null, {}]"))


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("模型 ü")


@pytest.fixture(scope="session")
def executable(home):
    return shutil.copy(os.environ["KOBOLDISH_EXECUTABLE"], home)


@pytest.fixture(scope="session")
def model(home):
    source = resolve_model("HuggingFaceTB/SmolLM2-135M-Instruct", Folders().models)
    return shutil.copy(source, home / "modèle 1.gguf")


@pytest.fixture(scope="session")
def command(executable):
    return with_pipes(WINE, executable) if WINE else [executable]


@pytest.fixture(scope="session")
def spell():
    """A path, as the executable knows it."""
    return windows_path if WINE else str


@pytest.fixture
def bare_environment(home):
    if WINE:
        return WINE_VARIABLES | {"WINEPATH": "", "HOME": str(home)}
    if sys.platform != "win32":
        return {"HOME": str(home), "TMPDIR": str(home)}
    folders = dict.fromkeys(("USERPROFILE", "LOCALAPPDATA", "TEMP"), str(home))
    return folders | {name: os.environ[name] for name in ("SYSTEMROOT", "COMSPEC")}


@pytest.fixture
def running(command, home, bare_environment, tmp_path):
    @contextmanager
    def running(*flags, ready="Ready", **variables):
        """Without flags, it is a double click."""
        log = tmp_path / "log.txt"
        arguments = ["--port", "0", "--datadir", home / "data", *flags] if flags else []
        with log.open("wb") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            process = subprocess.Popen(
                [*command, *arguments], cwd=tmp_path, env=bare_environment | variables, **streams
            )
        try:
            wait_until(lambda: ready.encode() in log.read_bytes() or process.poll() is not None)
            text = log.read_text(encoding="utf-8")
            assert process.poll() is None, text
            yield Server(re.search(r"Listening at (\S+)", text)[1], process=process, log_path=log)
        finally:
            process.kill()
            process.wait(TIMEOUT)

    return running

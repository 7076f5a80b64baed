import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pytest

from koboldish.folders import Folders
from koboldish.lifecycle.history import History
from koboldish.settings.declared import Settings
from koboldish.startup import launch
from tests.support.admin import NotingBrowser, load, settled, state
from tests.support.server import ROOT, TIMEOUT, serve, serve_process

posix_only = pytest.mark.skipif(os.name != "posix", reason="the browser is a shell script")


@pytest.fixture
def read_launch(tmp_path, monkeypatch):
    monkeypatch.setattr(launch, "start_log", lambda _: None)
    return lambda *flags: launch.read_launch(["--datadir", str(tmp_path), *flags], by_mouse=False)


@pytest.fixture
def history(tmp_path):
    return History(Folders(tmp_path).history)


@pytest.fixture
def browser(tmp_path):
    return NotingBrowser(tmp_path)


@pytest.fixture
def drop(tmp_path, browser):
    """Drops a config of these settings on the program, and waits for its end."""

    def drop(**settings):
        config = tmp_path / "dropped.kcpps"
        config.write_text(json.dumps({"datadir": str(tmp_path)} | settings))
        env = os.environ | {"BROWSER": str(browser.path), "TMPDIR": str(tmp_path)}
        command = [sys.executable, "-m", "koboldish", config]
        return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, timeout=TIMEOUT)

    return drop


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def test_a_launch_goes_on_with_the_last_model(read_launch, first, second, tmp_path):
    assert read_launch().settings.model == ""
    config = tmp_path / "a.kcpps"
    config.write_text(json.dumps({"model": str(second), "quantkv": "q8_0", "host": "0.0.0.0"}))
    with serve(model=str(first), datadir=str(tmp_path)) as server:
        load(server, config, context_size=300)
    resumed = read_launch().settings
    assert (resumed.model, resumed.contextsize) == (str(second), 300)
    assert (resumed.quantkv, resumed.host) == ("q8_0", "")
    assert read_launch("--contextsize", "8192").settings.contextsize == 8192
    assert read_launch(str(first)).settings.contextsize == Settings.contextsize
    assert read_launch("--nomodel").settings.model == ""
    config.unlink()
    assert read_launch().settings.model == str(second)


def test_a_last_model_that_is_gone_or_deadly_is_not_loaded(read_launch, history, first, tmp_path):
    model = shutil.copy(first, tmp_path / "a.gguf")
    history.record(Settings(model=str(model)), model)
    with history.attempt():
        assert (read_launch().settings.model, "ended while" in read_launch().notice) == ("", True)
    assert read_launch().resumes
    model.unlink()
    assert (read_launch().settings.model, "is gone" in read_launch().notice) == ("", True)


@pytest.mark.parametrize("content", [b"", b"\0\xff", b"[]", b'{"version": 2, "models": []}'])
def test_an_unreadable_history_is_ignored(read_launch, tmp_path, content, caplog):
    Folders(tmp_path).history.write_bytes(content)
    assert not read_launch().resumes
    assert "is ignored" in caplog.text


def test_a_last_model_that_fails_leaves_the_page_up(history, first, tmp_path):
    model = tmp_path / "a.gguf"
    model.write_bytes(first.read_bytes()[:1000])
    history.record(Settings(model=str(model)), model)
    with serve_process("--datadir", tmp_path) as server:
        assert "cut short" in state(server)["error"]
        assert load(server, first)["status"] == "ready"


@posix_only
def test_a_second_launch_opens_the_first_and_hands_over_its_file(drop, browser, second, tmp_path):
    port = free_port()
    with serve_process("--port", port, "--datadir", tmp_path) as server:
        assert drop(port=port, model=str(second)).returncode == 0
        assert browser.opened() == [server.url]
        assert settled(server)["name"] == "second"
        with (
            pytest.raises(AssertionError, match=f"already running at {server.url}"),
            serve_process("--port", port, "--datadir", tmp_path),
        ):
            pass


@posix_only
def test_an_error_without_a_console_opens_in_the_browser(drop, browser):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert drop(port=port).returncode == 1
        taken.setblocking(False)
        with pytest.raises(BlockingIOError):
            taken.accept()  # a stranger's port is never called
    (address,) = browser.opened()
    page = Path(url2pathname(urlsplit(address).path)).read_text(encoding="utf-8")
    assert f"Port {port} is in use" in page


def test_singleinstance_takes_the_port_from_its_like(tmp_path):
    flags = ["--port", free_port(), "--datadir", tmp_path, "--singleinstance"]
    with serve_process(*flags) as old, serve_process(*flags) as new:
        assert (old.process.wait(TIMEOUT), new.port) == (0, old.port)
        assert new.get("/ping").status == 200

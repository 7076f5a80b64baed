"""The program as a whole, in a process of its own."""

import os
import shutil
import signal
import socket
import ssl
import subprocess
import sys
from urllib.request import urlopen

import pytest

from koboldish.api import ports
from koboldish.errors import InvalidInputError, KoboldishError
from koboldish.runtime import Runtime
from koboldish.settings.declared import Settings
from tests.support.admin import NotingBrowser
from tests.support.kobold import ENDLESS, STREAM, generate
from tests.support.server import ROOT, serve, serve_process

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


def run(*flags):
    command = [sys.executable, "-m", "koboldish", *map(str, flags)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8", check=False)


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


@posix_only
def test_a_stop_in_mid_reply_is_clean_and_the_cache_survives_it(model_path, tmp_path):
    flags = ["--model", model_path, "--datadir", tmp_path / "模型 ü"]
    prompt = "Private words: " + " ".join(map(str, range(40)))
    with serve_process(*flags) as server:
        generate(server, prompt=prompt)
        with server.open("POST", STREAM, ENDLESS) as call:
            events = call.events()
            next(events)
            server.process.send_signal(signal.SIGTERM)
            assert list(events)[-1]["finish_reason"] == "length"
        assert server.process.wait() == 0
        assert "Traceback" not in server.log
        assert "Private" not in server.log

    with serve_process(*flags, "--debugmode") as server:
        result = generate(server, prompt=f"{prompt}\x1b[2J")
        assert result["usage"]["prompt_tokens_details"]["exact_tokens"] > 64
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait() == 0
        assert "39\\x1b[2J" in server.log
        assert "\x1b" not in server.log

    cache = tmp_path / "模型 ü/cache/prompts"
    assert any(path.is_file() for path in cache.rglob("*"))
    assert run("--clearcache", *flags[2:]).returncode == 0
    assert not any(path.is_file() for path in cache.rglob("*"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--cli"], "--model starter"),
        (["missing.gguf"], "missing.gguf"),
    ],
)
def test_a_failed_start_ends_in_one_line(tmp_path, flags, message):
    result = run("--port", "0", "--datadir", tmp_path, *flags)
    assert result.returncode == 1
    assert message in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ssl": ("missing.pem", "key.pem")}, "--ssl takes two PEM files"),
        ({"gendefaults": {"top_k": []}}, "--gendefaults.*`top_k`"),
    ],
)
def test_settings_that_cannot_be_served(settings, message):
    with pytest.raises(InvalidInputError, match=message), serve(**settings):
        pass


def test_a_default_for_no_field_is_pointed_out(caplog):
    with serve(gendefaults={"temp": 0.5, "top_k": 3, "response_format": None}):
        assert "Ignored in --gendefaults: temp." in caplog.text


def test_a_cancelled_load_stops(model_path, tmp_path):
    runtime = Runtime(Settings(model=str(model_path), datadir=str(tmp_path)))
    runtime.models.cancel()
    with pytest.raises(KoboldishError):
        runtime.models.load_first()
    assert runtime.models.status == "none"


def test_a_port_in_use_is_explained(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = run("--nomodel", "--port", port, "--datadir", tmp_path)
    assert result.returncode == 1
    assert result.stderr.startswith(f"Error: Port {port} is in use")


def test_the_check_for_other_systems_passes_a_free_port_and_no_busy_one():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        if sys.platform == "linux":  # elsewhere, only a listener on every address is in its way
            with pytest.raises(OSError, match="in use"):
                ports._refuse_to_shadow(port)
    ports._refuse_to_shadow(port)


@pytest.mark.skipif(not has_ipv6(), reason="this machine has no IPv6")
def test_localhost_answers_in_both_families():
    with serve() as server:
        for address in ("127.0.0.1", "[::1]"):
            with urlopen(f"http://{address}:{server.port}/ping") as response:
                assert response.status == 200


@posix_only
def test_launch_opens_the_page(tmp_path):
    browser = NotingBrowser(tmp_path)
    env = os.environ | {"BROWSER": str(browser.path)}
    with serve_process("--nomodel", "--launch", env=env) as server:
        assert browser.opened() == [server.url]


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_https(tmp_path):
    certificate, key = str(tmp_path / "certificate.pem"), str(tmp_path / "key.pem")
    # On Windows there may be no other configuration, and openssl cannot spell every folder's name.
    (tmp_path / "openssl.cnf").write_text("[req]\ndistinguished_name = req\n")
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost -config openssl.cnf"
    files = "-out certificate.pem -keyout key.pem"
    subprocess.run(f"{make} {files}".split(), cwd=tmp_path, check=True)
    trust = ssl.create_default_context(cafile=certificate)
    with serve(ssl=(certificate, key)) as server, urlopen(f"{server.url}/ping", context=trust) as r:
        assert (r.url, r.status) == (f"https://localhost:{server.port}/ping", 200)

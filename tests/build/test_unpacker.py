"""The executable's front, with a shell script in place of PyInstaller's folder."""

import shutil
import subprocess
import sys

import pytest

from buildtools.executable import build_unpacker
from buildtools.payload import pack

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a shell script")

SCRIPT = '#!/bin/sh\ncat "${0%/*}/link"; echo " $*"; read -r line; exit 7\n'


@pytest.fixture(scope="module")
def unpacker():
    return build_unpacker()


@pytest.fixture
def make(unpacker, tmp_path):
    def make(text):
        folder = tmp_path / f"folder {text}"
        (folder / "ü ü").mkdir(parents=True)
        (folder / "ü ü" / "data").write_text(text)
        (folder / "empty").touch()
        (folder / "link").symlink_to("ü ü/data")
        (folder / "program").write_text(SCRIPT)
        pack(unpacker, folder / "program", tmp_path / text)
        return tmp_path / text

    return make


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "模型 ü"


@pytest.fixture
def start(cache):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    env = {"XDG_CACHE_HOME": str(cache), "PATH": "/usr/bin:/bin"}
    return lambda *command: subprocess.Popen(command, env=env, text=True, **pipes)


def unpacked(cache):
    return sorted(file.read_text() for file in cache.rglob("data"))


def test_arguments_and_exit_status_pass_through(make, start):
    process = start(make("one"), "a", "é b")
    assert process.communicate() == ("one a é b\n", "")
    assert process.returncode == 7


def test_it_unpacks_once_and_mends_what_goes_missing(make, start, cache):
    executable = make("one")
    start(executable).communicate()
    (program,), (data,) = cache.rglob("*/program/*/program"), cache.rglob("data")
    written = program.stat().st_mtime_ns
    shutil.rmtree(data.parent)
    assert start(executable).communicate() == ("one \n", "")
    assert program.stat().st_mtime_ns == written


def test_an_old_version_is_removed_but_not_while_it_runs(make, start, cache):
    old, new = start(make("old")), make("new")
    assert old.stdout.readline() == "old \n"
    start(new).communicate()
    assert unpacked(cache) == ["new", "old"]
    old.kill()
    old.communicate()
    start(new).communicate()
    assert unpacked(cache) == ["new"]


def test_a_damaged_download_says_so(make, start, unpacker):
    executable = make("one")
    whole = executable.read_bytes()
    inside = unpacker.stat().st_size + 20
    for damaged in (whole[:-10], whole[:inside] + b"??" + whole[inside + 2 :]):
        executable.write_bytes(damaged)
        assert "Download it again" in start(executable).communicate()[1]


def test_an_unusable_cache_names_the_way_out(make, start, cache):
    cache.touch()
    assert "Set XDG_CACHE_HOME" in start(make("one")).communicate()[1]

import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from buildtools import ROOT, gpus, launch
from buildtools.cache import once
from buildtools.commands import BuildError, run
from buildtools.llama_cpp import without_working_directory


def test_work_is_done_once_for_each_key_however_many_ask(tmp_path):
    done = []

    def ask(key):
        once(tmp_path / "stamp", key, lambda: (time.sleep(0.05), done.append(key)))

    with ThreadPoolExecutor() as pool:
        list(pool.map(ask, "aaa"))
    ask("b")
    assert done == ["a", "b"]


def test_failed_work_shows_its_output_and_leaves_no_stamp(tmp_path):
    fail = [sys.executable, "-c", "raise SystemExit('the cause')"]
    with pytest.raises(BuildError, match="the cause\n\nTrying failed"):
        once(tmp_path / "stamp", "", lambda: run("Trying", fail))
    assert not (tmp_path / "stamp").exists()


def test_only_a_change_in_native_asks_for_a_build(tmp_path, monkeypatch):
    for folder in ("native", "buildtools"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / "pyvenv.cfg").touch()
    monkeypatch.setattr(launch, "ROOT", tmp_path)
    monkeypatch.setattr(launch.environment, "FOLDER", tmp_path)
    before = launch.native_state()
    (tmp_path / "README.md").write_text("new")
    (tmp_path / "native" / "src" / "base.cpp").touch()
    assert launch.native_state() == before
    (tmp_path / "native" / "src" / "base.cpp").write_text("changed")
    assert launch.native_state() != before


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, compilers are found off PATH too")
def test_a_missing_compiler_says_what_to_install(tmp_path):
    shutil.copytree(ROOT / "buildtools", tmp_path / "buildtools")
    launcher = shutil.copy(ROOT / "koboldish.py", tmp_path)
    (tmp_path / "python").symlink_to(os.path.realpath(sys.executable))
    command = [tmp_path / "python", launcher]
    result = subprocess.run(command, env={"PATH": ""}, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1 and "apt install build-essential" in result.stderr


@pytest.mark.parametrize(
    ("programs", "cards", "chosen"),
    [
        ([], "", []),
        (["nvcc"], "", []),
        (["nvcc", "glslc"], "", ["vulkan"]),
        (["nvcc", "glslc"], "86", ["cuda"]),
        (["glslc"], "86", ["vulkan"]),
    ],
)
def test_toolkit_detection(monkeypatch, programs, cards, chosen):
    monkeypatch.setattr(gpus, "find_program", lambda name: name in programs)
    monkeypatch.setattr(gpus, "cuda_architectures", lambda: cards)
    monkeypatch.setattr(gpus, "built_in", list)
    assert gpus.detected() == chosen


def test_choosing_gpus_by_variable(monkeypatch):
    for value, meant in {"": None, "none": [], "Vulkan, cuda": ["cuda", "vulkan"]}.items():
        monkeypatch.setenv("KOBOLDISH_GPU", value)
        assert gpus.asked_for() == meant
    monkeypatch.setenv("KOBOLDISH_GPU", "opencl")
    with pytest.raises(BuildError, match="none, or any of cuda"):
        gpus.asked_for()


def test_no_library_searches_the_working_directory():
    assert without_working_directory(b"a\0$ORIGIN:/cuda::\0b:\0") == b"a\0$ORIGIN:/cuda\0\0\0b:\0"
    assert without_working_directory(b"$ORIGIN/lib\0") == b"$ORIGIN/lib\0"


def test_old_vulkan_headers_are_refused_before_the_shaders_compile(tmp_path, monkeypatch):
    monkeypatch.setattr(gpus, "find_program", lambda name: name)
    monkeypatch.setenv("VULKAN_SDK", str(tmp_path))
    header = tmp_path / "include" / "vulkan" / "vulkan_core.h"
    header.parent.mkdir(parents=True)
    header.write_text("#define VK_HEADER_VERSION 341\n")
    gpus.require_toolkit("vulkan")
    header.write_text("#define VK_HEADER_VERSION 239\n")
    with pytest.raises(BuildError, match="Install the Vulkan SDK"):
        gpus.require_toolkit("vulkan")

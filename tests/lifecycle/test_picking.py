import json
import shutil
import sys
from urllib.parse import urlencode

import pytest

from bench.shapes import write_shape
from koboldish.models.machine import GB, Machine
from koboldish.models.recommended import SUGGESTIONS, recommend
from tests.support.admin import load, write_deadly_copy
from tests.support.checkpoints import write_gguf
from tests.support.hub import hub_for_this_process
from tests.support.server import serve, wait_until

MODELS = "/api/admin/models"


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    for name in ("XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "LLAMA_CACHE", "LOCALAPPDATA"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


def put(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_gguf(path)


def ask(server, route, **query):
    return server.get(f"{MODELS}/{route}?{urlencode(query)}")


def test_the_models_of_other_programs_are_found(home, server, second):
    blob = put(home / ".cache/huggingface/hub/models--a--b/blobs/123")
    snapshot = blob.parents[1] / "snapshots/abc"
    snapshot.mkdir(parents=True)
    if sys.platform == "win32":  # links need a privilege, so the hub's client keeps files
        shutil.copy(blob, snapshot / "hub-Q4_K_M.gguf")
    else:
        (snapshot / "hub-Q4_K_M.gguf").symlink_to(blob)
        (snapshot / "deleted.gguf").symlink_to(blob.with_name("gone"))
        (snapshot / "loop").symlink_to(snapshot)
    for name in ("big-00001-of-00002", "big-00002-of-00002", "mmproj-big", "._big"):
        put(home / f".lmstudio/models/a/b/{name}.gguf")
    put(home / "moved/a/b/half-00001-of-00002.gguf")
    settings = json.dumps({"downloadsFolder": str(home / "moved")})
    (home / ".lmstudio/settings.json").write_text(settings)
    load(server, second)

    size = blob.stat().st_size
    found = server.get(MODELS).json()["found"]
    assert [(each["name"], each["source"]) for each in found[:2]] == [
        ("second", "recent"),
        ("first", "recent"),
    ]
    assert [
        (e["name"], e["source"], e["size_bytes"], e["quant"], e["note"]) for e in found[2:]
    ] == [
        ("hub-Q4_K_M", "Hugging Face", size, "Q4_K_M", ""),
        ("big", "LM Studio", 2 * size, "", ""),
        ("half", "LM Studio", size, "", "Lacks half-00002-of-00002.gguf."),
    ]


def test_the_folder_browser(home, first):
    inner = home / "模型 ü & #1"
    inner.mkdir()
    shutil.copy(first, inner / "A.GGUF")
    for name in ("b.kcpps", "notes.txt"):
        (inner / name).touch()
    with serve() as server:
        top = ask(server, "folder").json()
        assert top["folders"] == [{"name": inner.name, "path": str(inner)}]
        assert {"name": "Home", "path": str(home)} in top["places"]
        listed = ask(server, "folder", path=inner).json()
        assert (listed["parent"], listed["folders"]) == (str(home), [])
        assert [each["name"] for each in listed["models"]] == ["A", "b.kcpps"]
        assert load(server, listed["models"][0]["model"])["name"] == "A"
        assert ask(server, "folder", path=home.anchor).json()["parent"] is None
        for path in (home / "nowhere", "a\0b", "a" * 999):
            assert "no folder" in ask(server, "folder", path=path).error


def test_a_repository_is_looked_up_before_it_is_downloaded(monkeypatch):
    files = {"m-Q8_0.gguf": b"12345678", "m-Q4_K_M.gguf": b"1234", "mmproj-F16.gguf": b"1"}
    with hub_for_this_process(monkeypatch) as hub, serve() as server:
        hub.repositories = {"a/b": files, "a/raw": {"config.json": b"", "model.safetensors": b"12"}}
        answer = ask(server, "repository", name="a/b").json()
        sizes = [(each["model"], each["size_bytes"]) for each in answer["models"]]
        assert sizes == [
            ("a/b:m-Q4_K_M.gguf", 4 + 1),
            ("a/b:m-Q8_0.gguf", 8 + 1),
        ]  # with the projector
        assert answer["default"] == "a/b:m-Q4_K_M.gguf"
        assert ask(server, "repository", name="a/b:q8_0").json()["default"] == "a/b:m-Q8_0.gguf"
        assert ask(server, "repository", name="a/raw").json()["default"] == "a/raw"
        for name in ("a/b:Q2_K", "a/unknown", "no repository"):
            assert ask(server, "repository", name=name).status == 400
        hub.behind_a_login_page = True
        assert ask(server, "repository", name="a/b").status == 502
        assert hub.downloads == []


@pytest.mark.parametrize(
    ("memory", "gpu", "best"),
    [
        (1, 0, "Llama 3.2 1B"),
        (4.2, 0, "Llama 3.2 3B"),
        (8, 0, "Gemma 4 E2B"),
        (16, 0, "Gemma 4 12B"),
        (128, 0, "Gemma 4 26B-A4B"),
        (32, 24, "Gemma 4 31B"),
    ],
)
def test_suggestions_suit_the_machine(memory, gpu, best):
    assert recommend(Machine(memory * GB, gpu * GB))[0].title == best


def test_the_fit_of_a_size():
    fits = [Machine(16 * GB, 8 * GB).fit(size * GB) for size in (5, 12, 19, 22)]
    assert fits == ["gpu", "fits", "tight", "too large"]


def test_llama_cpps_documentation_names_every_suggestion(llama_source):
    text = "".join(page.read_text("utf-8") for page in llama_source.glob("docs/**/*.md"))
    assert [each.model for each in SUGGESTIONS if each.model not in text] == []


def test_memory_is_worked_out_for_the_shape_the_context_and_the_kv_type(home):
    for name in ("nemo-12b", "gemma3-12b"):
        write_shape(home, name)
    write_deadly_copy(home / "nemo-12b.gguf", home)

    def mebibytes(server, context):
        listing = lambda: ask(server, "folder", context_size=context).json()  # noqa: E731
        entries = wait_until(lambda: not (now := listing())["is_measuring"] and now)["models"]
        assert [each["name"] for each in entries if each["is_memory_rough"]] == ["damaged"]
        return {each["name"]: each["memory_bytes"] >> 20 for each in entries}

    with serve() as server:
        small, large = (mebibytes(server, context) for context in (16384, 32768))
        assert "context_size" in ask(server, "folder", context_size="lots").error
    with serve(quantkv="q8_0") as server:
        quantized = mebibytes(server, 16384)
    # 160 KiB a token; and 64, since only 8 of Gemma's layers grow.
    assert large["nemo-12b"] - small["nemo-12b"] == pytest.approx(2560, rel=0.03)
    assert large["gemma3-12b"] - small["gemma3-12b"] == pytest.approx(1024, rel=0.03)
    assert small["nemo-12b"] - quantized["nemo-12b"] == pytest.approx(1219, rel=0.03)

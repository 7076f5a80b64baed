"""The disk tier and the budgets."""

import asyncio
import errno
import os
import random
import shutil
import threading
import time

import pytest

from koboldish.engine.cache import files
from koboldish.engine.cache.disk import cache_files
from koboldish.engine.request import Reuse
from koboldish.llama.context import Context
from koboldish.llama.model import Model
from koboldish.llama.options import ModelOptions
from tests.support.engine import complete
from tests.support.roleplay import Chat
from tests.support.tiny import write_tiny_lora
from tests.support.watched import WatchedEngine, options

NOISE = 0.02


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "模型 ü"


@pytest.fixture
def start(tiny, folder):
    def start_engine(model=None, context=None, **cache):
        settings = options(context=context, cache={"folder": folder} | cache)
        return WatchedEngine(model or tiny(blind=True), settings)

    return start_engine


@pytest.fixture
def chat(tiny, start):
    """A scrolling chat, saved by a server that has stopped."""
    saved = Chat(tiny(blind=True), messages=24)
    with start() as engine:
        saved.say(engine)
        saved.say(engine)
    return saved


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in cache_files(folder)}


def test_a_chat_goes_on_after_a_restart_and_only_new_spans_are_written(start, chat, folder):
    before = stamps(folder)
    with start() as engine:
        assert chat.say(engine).read_tokens <= chat.new_tokens() + 32
        assert engine.drift() < NOISE
    after = stamps(folder)
    assert before.items() < after.items()
    new_bytes = sum(path.stat().st_size for path in after.keys() - before.keys())
    assert new_bytes < sum(path.stat().st_size for path in before) / 4


@pytest.mark.skipif(os.name == "nt", reason="Windows gives a user's folders their own rights")
def test_files_are_private(chat, folder):
    assert {path.stat().st_mode & 0o077 for path in (folder, *folder.rglob("*"))} == {0}


@pytest.mark.parametrize("seed", range(8))
def test_damaged_files_cost_only_cache(start, chat, folder, seed):
    rng = random.Random(seed)
    paths = sorted(cache_files(folder), key=lambda path: path.stat().st_size)
    for path in rng.sample(paths, 3):
        data = bytearray(path.read_bytes())
        data[rng.randrange(rng.choice([60, len(data)]))] ^= 0x40
        other = rng.choice(paths).read_bytes()
        path.write_bytes(rng.choice([data, data, data[: len(data) // 2], b"", other]))
    paths[0].with_suffix(".part").write_bytes(b"left by kill -9")
    with start() as engine:
        chat.say(engine)
        assert engine.drift() < NOISE
    assert not list(folder.rglob("*.part"))


def test_a_file_of_another_version_is_dropped(start, chat, monkeypatch):
    monkeypatch.setattr(files, "FORMAT_VERSION", files.FORMAT_VERSION + 1)
    with start() as engine:
        assert engine.cache_status().disk_bytes == 0
        assert chat.say(engine).cached_tokens == 0


@pytest.mark.parametrize("context", [{"kv_type": "q8_0"}, {"rope_base": 2e4}, {"rope_scale": 0.5}])
def test_nothing_crosses_to_other_settings(start, chat, folder, context):
    [own] = folder.iterdir()
    with start(context=context) as engine:
        complete(engine, "x")
    [other] = set(folder.iterdir()) - {own}
    shutil.copytree(own, other, dirs_exist_ok=True)
    with start(context=context) as engine:
        assert chat.swipe(engine).cached_tokens <= 1  # BOS


def test_nothing_crosses_to_another_model_or_lora(tiny, start, chat, tmp_path):
    path = tiny(blind=True).path
    lora = write_tiny_lora(tmp_path)
    replies = set()
    for model_options in (*(ModelOptions(loras=((lora, x),)) for x in (1.0, -1.0)), None):
        other = Model(path if model_options else tiny().path, model_options)
        with other, start(other) as engine:
            outcome = complete(engine, chat.prompt())
        assert outcome.usage.cached_tokens == 0
        replies.add(outcome.text)
    assert len(replies) == 3


def test_a_full_disk_gives_one_warning(start, tiny, monkeypatch, caplog):
    def write(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(files, "write", write)
    chat = Chat(tiny(blind=True), messages=24)
    with start(ram_bytes=0) as engine:
        for _ in range(3):
            usage = chat.say(engine)
            assert engine.drift() < NOISE
    assert usage.spliced_tokens
    assert caplog.text.count("No space left on device") == 1


def test_a_budget_of_zero_writes_nothing(start, folder):
    with start(disk_bytes=0) as engine:
        complete(engine, "A secret")
    assert not folder.exists()


@pytest.mark.parametrize("tier", ["ram", "disk"])
def test_summaries_never_evict_a_long_chat(start, tiny, folder, tier):
    budget = 2_000_000  # the chat takes most of it
    chat = Chat(tiny(blind=True), messages=24)
    with start(**{"ram_bytes": 0, "disk_bytes": 0} | {f"{tier}_bytes": budget}) as engine:
        chat.say(engine)
        for n in range(12):
            complete(engine, f"{n}. Summarise: {chat.prose.take(500)}")
        assert chat.say(engine).read_tokens <= chat.new_tokens() + 32
    assert budget / 2 < getattr(engine.cache_status(), f"{tier}_bytes") <= budget
    assert sum(path.stat().st_size for path in cache_files(folder)) <= budget


def test_a_draft_that_was_never_sent_stays_off_the_disk(start, chat, folder):
    secret = chat.model.tokenize("@@@@")
    with start() as engine:
        chat.history.append(("user", "Good morning. @@@@"))
        complete(engine, chat.prompt(), max_tokens=0, read_ahead=True)
        chat.history[-1] = ("user", "Good morning.")
        chat.answer(engine)
    needle = b"".join(token.to_bytes(4, "little") for token in secret)
    assert not any(needle in path.read_bytes() for path in cache_files(folder))
    with start() as engine:
        assert chat.swipe(engine).read_tokens == 1


def test_clearing_leaves_only_what_is_not_the_caches(start, chat, folder):
    (folder / "notes.span").write_text("mine")
    with start() as engine:
        chat.say(engine)
        asyncio.run(engine.clear_cache())
        assert [path.name for path in folder.rglob("*") if path.is_file()] == ["notes.span"]
        assert chat.swipe(engine).cached_tokens == 0


def test_with_reuse_off_no_choice_is_kept(start, folder):
    with start() as engine:
        complete(engine, "A secret that must not be kept. " * 4, reuse=Reuse.OFF, choices=3)
    assert not list(cache_files(folder))


@pytest.mark.parametrize("first", [{"read_ahead": True, "max_tokens": 0}, {"reuse": Reuse.OFF}])
def test_text_that_was_not_to_be_kept_is_saved_once_a_real_request_has_it(tiny, start, first):
    chat = Chat(tiny(blind=True))
    with start(ram_bytes=0) as engine:
        complete(engine, chat.prompt(), **first)
        chat.answer(engine)
    with start() as engine:
        assert chat.swipe(engine).read_tokens == 1


def test_clearing_also_stops_an_idle_reread(tiny, folder, monkeypatch):
    rereading, decode = threading.Event(), Context.decode

    def slow_decode(context, feeds):
        if engine._scheduler.running[0].settles:
            rereading.set()
            time.sleep(0.2)
        return decode(context, feeds)

    with WatchedEngine(tiny(), options(idle_seconds=0.01, cache={"folder": folder})) as engine:
        monkeypatch.setattr(Context, "decode", slow_decode)
        chat = Chat(engine.model, messages=16)
        chat.say(engine)
        del chat.history[4]
        chat.say(engine)
        assert rereading.wait(60)
        asyncio.run(engine.clear_cache())
    assert not list(cache_files(folder))


def test_short_chats_that_share_a_start_do_not_pile_up(start, monkeypatch):
    monkeypatch.setattr("koboldish.engine.cache.records.turn_bytes", lambda _: 50_000)
    with start() as engine:
        for number in range(30):
            complete(engine, f"Tell me of {number}", max_tokens=1)
    assert 0 < engine.cache_status().conversations < 15

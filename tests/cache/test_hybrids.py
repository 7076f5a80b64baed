"""A hybrid's attention is spliced, and its recurrent state is carried along."""

import pytest

from koboldish.engine.cache.disk import cache_files
from koboldish.engine.cache.files import read_span
from koboldish.engine.request import Reuse
from koboldish.llama.context import Context
from tests.support.engine import complete
from tests.support.roleplay import Chat
from tests.support.watched import WatchedEngine, cold_logits, drift, options

NOISE = 0.02
SIZE = 2048


@pytest.fixture
def start(tiny, tmp_path):
    def start_engine(model=None, **cache):
        settings = options(SIZE, cache={"folder": tmp_path, "reuse": Reuse.ALWAYS} | cache)
        return WatchedEngine(model or tiny("qwen35", blind=True), settings)

    return start_engine


def long_chat(engine):
    chat = Chat(engine.model, budget=1900, messages=80)
    chat.say(engine)
    return chat


def states_in(folder):
    spans = (path for path in cache_files(folder) if path.suffix == ".span")
    return sum(read_span(path, bytes.fromhex(path.parent.name)).is_checkpoint for path in spans)


@pytest.mark.parametrize("cache", [{}, {"ram_bytes": 0}, {"disk_bytes": 0}])
def test_scrolling_lore_a_note_and_swipes(start, cache):
    with start(**cache) as engine:
        chat = long_chat(engine)
        entries = {key: chat.prose.take(150) + "\n" for key in "ABC"}
        for turn, keys in enumerate(("", "", "AB", "C", "BA", "CAB", "", "B")):
            chat.lore = "".join(entries[key] for key in keys)
            chat.note = "Keep every reply short, and never speak for the user." * (turn > 5)
            usage = chat.say(engine)
            assert usage.read_tokens < 0.2 * usage.prompt_tokens
            assert engine.drift() < NOISE
        assert chat.swipe(engine).read_tokens <= (1 if "ram_bytes" not in cache else 200)
        assert engine.drift() < NOISE


def test_the_carried_state_is_that_of_the_whole_chat(start, tiny):
    """With its attention muted, the model has nothing but the state."""
    model = tiny("qwen35", muted=("blk.1.attn_output.w",))
    with start(model) as engine:
        chat = Chat(model, budget=500, messages=4)
        while not chat.say(engine, chat.prose.take(120)).spliced_tokens:
            pass
        usages = [chat.say(engine, chat.prose.take(120)) for _ in range(3)]
        assert all(usage.spliced_tokens for usage in usages)
        _, logits = engine.traces[-1].steps[0]
        chat.history.pop()
        chat.budget = SIZE
        whole = cold_logits(
            model, engine.options.context, model.tokenize(chat.prompt(), add_bos=True)
        )
        carried = drift(logits, whole)
        assert carried < 0.002
        assert engine.drift(step=0) > 5 * carried  # a state that began at the cut would differ


def test_an_edit_leaves_no_trace_in_the_state(start, tiny):
    with start(tiny("qwen35")) as engine:
        chat = Chat(engine.model, budget=1900, messages=40)
        chat.say(engine)
        chat.say(engine)
        role, text = chat.history[34]
        chat.history[34] = role, text.replace(" ", " very ", 1)
        usage = chat.say(engine)
        assert usage.read_tokens < usage.prompt_tokens / 2
        assert (usage.spliced_tokens, engine.drift() < 0.005) == (0, True)


def test_a_turn_writes_one_state_and_a_restart_goes_on_from_it(start, tmp_path):
    with start() as engine:
        chat = long_chat(engine)
    assert states_in(tmp_path) == 1
    for turn in range(2, 5):
        with start() as engine:
            chat.lore = chat.prose.take(150) + "\n"
            usage = chat.say(engine, choices=2)
            assert usage.read_tokens < 0.1 * usage.prompt_tokens
            assert engine.drift() < NOISE
        assert states_in(tmp_path) == turn


@pytest.mark.parametrize("ending", ["<think>\n", "Stay in character, whatever happens. " * 6])
def test_the_written_state_is_not_in_an_ending_that_will_go(start, ending):
    chat = None
    for turn in range(5):
        with start() as engine:
            chat = chat or Chat(engine.model, budget=1800, messages=50)
            chat.history.append(("user", chat.prose.take(40)))
            outcome = complete(engine, chat.prompt() + ending, **chat.fields())
            chat.history.append(("assistant", outcome.text))
        if turn >= (1 if "think" in ending else 3):
            assert outcome.usage.read_tokens < 0.3 * outcome.usage.prompt_tokens


def test_a_reply_outgrows_the_context_without_reading_again(start, monkeypatch):
    fed, decode = [], Context.decode

    def counting(context, feeds):
        fed.extend(token for feed in feeds for token in feed.tokens)
        return decode(context, feeds)

    with start() as engine:
        monkeypatch.setattr(Context, "decode", counting)
        fields = Chat(engine.model).fields(max_tokens=300, max_context=128)
        usage = complete(engine, "Once", **fields).usage
    assert len(fed) == usage.prompt_tokens + 299


def test_states_do_not_pile_up_in_ram(start):
    with start(disk_bytes=0) as engine:
        chat = long_chat(engine)
        for _ in range(12):
            chat.say(engine)
            chat.swipe(engine)
    assert sum(span.is_checkpoint for span in engine._cache._store.spans.values()) <= 14

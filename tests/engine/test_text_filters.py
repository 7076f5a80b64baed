from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from koboldish.engine.phrases import PhraseFilter
from koboldish.engine.stops import StopFilter


def stream(pieces, stops, trim=True):
    stop_filter, parts = StopFilter(stops, trim=trim), []
    for number, piece in enumerate(pieces):
        parts.append(stop_filter.push(number, piece))
        if stop_filter.stopped_by:
            break
    parts.append(stop_filter.flush())
    return [text for text, _ in parts if text], [token for _, tokens in parts for token in tokens]


@pytest.mark.parametrize(
    ("pieces", "stop", "texts"),
    [
        (b"Hi|\n|Us|er:|more", "\nUser:", ["Hi"]),
        (b"Mira|!", "Mira:", ["Mira!"]),
        (b"Mira", "Mira:", ["Mira"]),
        (b"?\n", "\n", ["?"]),
        (b"a| b| c", "x", ["a", " b", " c"]),
        (b"a|a|a|b", "aab", ["a"]),
        (b"\xf0\x9f|\xa6\x8a\xe6|\xad\xaa", "", ["🦊", "歪"]),
        (b"\xf0\x9f\xa6\x8a|\xe6\xad", "", ["🦊"]),
        (b"\xff|ok", "", ["\ufffd", "ok"]),
        (b"x\xe6|\xad\xaa", "歪", ["x"]),
    ],
)
def test_stop_strings(pieces, stop, texts):
    assert stream(pieces.split(b"|"), [stop])[0] == texts


def test_without_trimming_nothing_is_held_back():
    assert stream([b"Hi", b"\n", b"Us", b"er:", b"x"], ["\nUser:"], trim=False) == (
        ["Hi", "\n", "Us", "er:"],
        [0, 1, 2, 3],
    )


letters = st.text("ab歪", min_size=1, max_size=4)


@given(st.text("ab歪", max_size=20), letters, st.sets(st.integers(1, 60)))
def test_any_split_gives_the_text_before_the_stop(text, stop, cuts):
    data = text.encode()
    edges = sorted({0, len(data), *(cut for cut in cuts if cut < len(data))})
    pieces = [data[start:end] for start, end in pairwise(edges)]
    texts, tokens = stream(pieces, [stop])
    assert "".join(texts) == text.split(stop)[0]
    assert tokens == list(range(len(tokens) if stop in text else len(pieces)))


def test_the_fewest_tokens_are_taken_back():
    phrases = PhraseFilter(["a cold shiver", "Über"])
    taken = [phrases.push(word, word.encode()) for word in ("felt", " a", " COLD", " shivering")]
    assert taken == [[], [], [], [" a", " COLD", " shivering"]]
    assert phrases.release() == [("felt", b"felt")]
    assert phrases.push(1, b"\xc3") == []
    assert phrases.release() == []
    assert phrases.push(2, b"\xbcber") == [1, 2]


@given(st.lists(letters, max_size=30), st.lists(letters, min_size=1, max_size=3))
def test_no_phrase_gets_out(words, banned):
    phrases, out = PhraseFilter(banned), []
    for word in words:
        if not phrases.push(word, word.encode()):
            out += phrases.release()
    text = "".join(word for word, _ in out + phrases.release(everything=True))
    assert not any(phrase in text for phrase in banned)

import math
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from koboldish.llama.token import Candidate, SampledToken
from koboldish.stories.probabilities import Rival, Token, cut, pack, spell, unpack


def spelled(text, pieces):
    rivals = tuple(Candidate(id, math.log(0.25)) for id in range(len(pieces)))
    sampled = [SampledToken(id, math.log(0.5), rivals) for id in range(len(pieces))]
    return spell(text, sampled, pieces.__getitem__)


def test_halves_of_a_character_join_and_a_stop_string_cuts():
    tokens = spelled("a🦊?", [b"a", b"", b"\xf0\x9f", b"\xa6\x8a", b"?\n"])
    assert [(token.text, token.p) for token in tokens] == [("a", 0.5), ("🦊", 0.5), ("?", 0.5)]
    assert tokens[0].top == [Rival("a", 0.25), Rival("?\n", 0.25)]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.binary(max_size=12),
    st.text("ab🦊歪", max_size=8),
    st.sets(st.integers(0, 40)),
    st.text("ab"),
)
def test_tokens_always_join_to_the_text(junk, words, edges, edited):
    data = words.encode() + junk
    text = data.decode(errors="replace")
    tokens = spelled(text, [data[start:end] for start, end in pairwise([0, *sorted(edges), 99])])
    assert "".join(token.text for token in tokens) == text
    assert "".join(token.text for token in cut(tokens, 1, 4)) == text[1:4]
    assert "".join(token.text for token in unpack(pack(tokens), edited)) == edited


def test_an_edit_keeps_the_probabilities_around_it():
    tokens = [Token(text, 0.5) for text in ("a", " brass", " key")]
    assert unpack(pack(tokens), "a bent key") == [tokens[0], Token(" bent"), tokens[2]]

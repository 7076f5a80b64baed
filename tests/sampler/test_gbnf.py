"""The grammar language: what it matches, and what it refuses to compile or follow."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from koboldish.errors import InvalidInputError
from koboldish.llama.sampler import Sampler
from koboldish.llama.sampler_settings import Grammar, SamplerSettings
from tests.support.logits import matches, offer, spell

BRACKETS = 'root ::= ("(" root ")")*'
COMMENTED = '\ufeff# note\r\nroot ::= # why\r\n  x |\r\n  ("b"\r\n"c") # end\r\n\r\nx ::= "a"'


@pytest.mark.parametrize(
    ("gbnf", "good", "bad"),
    [
        (BRACKETS, ["", "(()())()"], ["(", "())"]),
        (COMMENTED, ["a", "bc"], ["b"]),
        (r'root ::= "\x41\u6b6a\U0001F98A\n\t\"\\"', ['A歪🦊\n\t"\\'], ["A歪"]),
        (r"root ::= [a-c\]x-]+", ["b]-x"], ["d", ""]),
        ("root ::= [^a歪]", ["b", "正", "🦊"], ["a", "歪"]),
        ("root ::= [α-ω]{ 2 , 3 }", ["αω", "βββ"], ["α", "αααα", "Ωα"]),
        ('root ::= "a"{2,} "b"{0,9999}', ["aa", "aaab"], ["ab"]),
        ('root ::= "a" | ', ["", "a"], ["aa"]),
        ('root ::= "a"\nroot ::= "b"', ["b"], ["a"]),
        # Overlong forms, a surrogate, beyond Unicode, cut short, a stray continuation.
        ("root ::= .*", ["é\U0010ffff"], [b"\xc1\x81", b"\xe0\x81\x81", b"\xed\xa0\x80"]),
        ("root ::= .*", ["\ud7ff\ue000"], [b"\xf4\x90\x80\x80", b"\xe6\xad", b"\x80", b"\xc3a"]),
        ("root ::= <[500,600-602]> !<[7]>", [[500, 8], [601, 500]], [[501, 8], [500, 7]]),
        ('root ::= "<s>" | "x" <s>', ["<s>", [3 + ord("x"), 1]], [[1], "x<s>"]),
    ],
)
def test_language(vocabulary, gbnf, good, bad):
    assert [text for text in good + bad if matches(vocabulary, gbnf, text)] == good


def combine(parts):
    """Pairs of a GBNF expression and the regular expression that means the same."""
    repeats = st.sampled_from(["*", "+", "?", "{2}", "{0,2}", "{1,3}", "{2,}", "{0}"])
    return st.one_of(
        st.builds(lambda a, b: (f"{a[0]} {b[0]}", a[1] + b[1]), parts, parts),
        st.builds(lambda a, b: (f"({a[0]} | {b[0]})", f"(?:{a[1]}|{b[1]})"), parts, parts),
        st.builds(lambda a, how: (f"({a[0]}){how}", f"(?:{a[1]}){how}"), parts, repeats),
    )


ATOMS = [('"a"', "a"), ('"aé"', "aé"), ('""', ""), ("[^a]", "[^a]"), (".", "."), ("x", "b?")]


@settings(max_examples=200)
@given(
    pair=st.recursive(st.sampled_from(ATOMS), combine, max_leaves=6),
    texts=st.lists(st.text("abé", max_size=5), min_size=4, max_size=4),
)
def test_agrees_with_regular_expressions(vocabulary, pair, texts):
    gbnf = f'root ::= {pair[0]}\nx ::= "b" |'
    for text in texts:
        assert matches(vocabulary, gbnf, text) == bool(re.fullmatch(pair[1], text))


def test_llama_cpps_own_grammars(vocabulary, llama_source):
    sources = {path.stem: path.read_text("utf-8") for path in llama_source.glob("grammars/*.gbnf")}
    assert not any(matches(vocabulary, source, "\x01") for source in sources.values())
    assert matches(vocabulary, sources["json"], '{"a": [1, -2.5e3, {"b": null}], "é": "\\n"}')
    assert matches(vocabulary, sources["chess"], "1. e4 e5\n2. Nf3 Nc6\n")


def chain(levels, body, last):
    rules = [f"r{i} ::= {body.format(f'r{i + 1}')}" for i in range(levels)]
    return "\n".join(["root ::= r0", *rules, f"r{levels} ::= {last}"])


BAD_GRAMMARS = {
    "line 1, column 11: expected '\\)'": "root ::= (",
    "line 2, column 12: .* never closed": 'root ::= x\nx ::= "歪é\\"',
    "needs a rule named 'root'": 'start ::= "a"',
    "needs a rule named 'x'": "root ::= x",
    "expected '::='": "root = x",
    "expected a rule name": "root ::= \0",
    "escape": r'root ::= "\d"',
    "hexadecimal": r'root ::= "\u12"',
    "backwards": 'root ::= "a"{3,2}',
    "2000 repeats": 'root ::= "a"{99999999999999999999}',
    "no token 32000": "root ::= <[32000]>",
    "not a single token": "root ::= <nonesuch>",
    "left recursion: rule 'root'": 'root ::= root "x"',
    "left recursion: rule 'r": 'root ::= a root "x" | "y"\na ::= b b\nb ::= "c"?',
    "left recursion": chain(20_000, "{}", "r5"),
    "nested more than 256": "root ::= " + "(" * 60_000 + '"a"' + ")" * 60_000,
    "too large once": 'root ::= (("abcdefgh"{2000}){2000}){2000}',
    "too large once its": 'root ::= "a"' + "?" * 60_000,
    "under 1 MB": 'root ::= "' + "a" * 2**20 + '"',
    "too ambiguous": chain(40, '{0} "a" | {0} "b"', '"c"'),
}


@pytest.mark.parametrize("cause", BAD_GRAMMARS)
def test_bad_grammars_name_the_cause(vocabulary, cause):
    with pytest.raises(InvalidInputError, match=cause):
        Sampler(vocabulary, SamplerSettings(grammar=Grammar(gbnf=BAD_GRAMMARS[cause])))


def test_ambiguity_that_grows_with_the_reply_is_stopped(vocabulary):
    grammar = Grammar(gbnf='root ::= "a" root "b" | "a" root "c" |')
    sampler = Sampler(vocabulary, SamplerSettings(grammar=grammar))
    assert offer(sampler, vocabulary, spell(vocabulary, "a" * 10))
    with pytest.raises(InvalidInputError, match="too ambiguous"):
        offer(sampler, vocabulary, spell(vocabulary, "a" * 30))


def test_large_honest_grammars_work(vocabulary):
    names = " | ".join(f'"name{number}"' for number in range(30_000))
    assert matches(vocabulary, f"root ::= {names}", "name29999")
    assert matches(vocabulary, chain(20_000, "{}", '"a"'), "a")
    assert matches(vocabulary, BRACKETS, "(" * 1000 + ")" * 1000)


@settings(max_examples=300)
@given(st.text('"[]^-()|*+?{},02<>!.\\x#\n é:=', max_size=12))
def test_any_text_compiles_or_is_refused(vocabulary, body):
    try:
        assert matches(vocabulary, f'root ::= "ok" | x\nx ::= {body}', "ok")
    except InvalidInputError as error:
        assert "grammar" in str(error)

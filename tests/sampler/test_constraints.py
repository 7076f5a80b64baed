"""Grammars and thinking budgets during a reply."""

import pytest

from koboldish.errors import InvalidInputError
from koboldish.llama.sampler import Sampler
from koboldish.llama.sampler_settings import Grammar, SamplerSettings, ThinkingBudget
from tests.support.logits import offer, row, spell

CALL = 'root ::= "<call>" [0-9]+ ";"'
FILLER = 500


def greedy(model, grammar=None, **options):
    return Sampler(model, SamplerSettings(temperature=0, grammar=grammar, **options))


def write(sampler, model, count):
    """What a model that only ever wants FILLER is made to write."""
    return [sampler.sample(row(model, {FILLER: 9}, rest=0)).id for _ in range(count)]


def budget(tokens, **more):
    return ThinkingBudget(tokens=tokens, start_tag="<think>", end_tags=("</think>",), **more)


def test_a_grammar_reaches_beyond_the_shortlist_and_then_ends(vocabulary):
    sampler = greedy(vocabulary, Grammar(gbnf='root ::= "🦊"'))
    unlikely_bytes = row(vocabulary, dict.fromkeys(range(259), -30), rest=0)
    tokens = [sampler.sample(unlikely_bytes).id for _ in range(5)]
    assert tokens == [*spell(vocabulary, "🦊"), *vocabulary.end_tokens]


def test_the_grammar_comes_before_the_samplers(vocabulary):
    a, b, c = spell(vocabulary, "abc")
    sampler = greedy(vocabulary, Grammar(gbnf="root ::= [bc]"), top_k=1)
    assert sampler.sample(row(vocabulary, {a: 9, b: 1, c: 2})).id == c


def test_bans_yield_to_a_grammar_only_when_nothing_else_fits(vocabulary):
    (end,) = vocabulary.end_tokens
    grammar = Grammar(gbnf="root ::= <[600]>{0,2}")
    sampler = greedy(vocabulary, grammar, ban_end_tokens=True)
    assert write(sampler, vocabulary, 3) == [600, 600, end]
    with pytest.raises(InvalidInputError, match="grammar allows no token"):
        sampler.sample(row(vocabulary, {}, rest=0), banned=[end])


def test_rewinding_a_grammar(vocabulary):
    sampler = greedy(vocabulary, Grammar(gbnf='root ::= "a" ("歪x" | "by")'))
    assert offer(sampler, vocabulary, spell(vocabulary, "a歪"))
    sampler.rewind(2)
    assert not offer(sampler, vocabulary, spell(vocabulary, "b"))
    sampler.rewind(1)
    assert offer(sampler, vocabulary, spell(vocabulary, "by"))


def test_prefill(vocabulary):
    sampler = greedy(vocabulary, Grammar(gbnf=CALL, prefill=tuple(spell(vocabulary, "<call>"))))
    sampler.start([1])
    assert not offer(sampler, vocabulary, spell(vocabulary, "<"))
    assert offer(sampler, vocabulary, spell(vocabulary, "7;"))
    with pytest.raises(InvalidInputError, match="breaks the grammar at 'x'"):
        greedy(vocabulary, Grammar(gbnf=CALL, prefill=tuple(spell(vocabulary, "<x"))))


@pytest.mark.parametrize(("gbnf", "rest"), [(CALL, "2;"), (CALL + " ", "<call>2;")])
def test_only_the_same_grammar_is_resumed(vocabulary, gbnf, rest):
    later = greedy(vocabulary, Grammar(gbnf=gbnf))
    with greedy(vocabulary, Grammar(gbnf=CALL)) as earlier:
        assert offer(earlier, vocabulary, spell(vocabulary, "<call>1"))
        later.resume_grammar(earlier)
    later.start([1])
    assert offer(later, vocabulary, [*spell(vocabulary, rest), *vocabulary.end_tokens])


@pytest.mark.parametrize(
    ("pattern", "text", "wakes"),
    [
        ("<call>", "so <call>", True),
        ("<call>", "so <call", False),
        ("<call>", "words " * 200 + "<call>", True),
        ("now (<call>)", "now <call>", True),
        ("now (<call>)", "then <call>", False),
        ("^ <call>$", "so <call>", False),
        ("^ (<call>)$", "<call>", True),
        ("<ca", "<cat", False),  # "cat" is one token: woken, it would have had no way on
        ("<ca", "<cat <call>", True),
    ],
)
def test_lazy_grammars(vocabulary, pattern, text, wakes):
    sampler = greedy(vocabulary, Grammar(gbnf=CALL, trigger_patterns=(pattern,)))
    assert offer(sampler, vocabulary, vocabulary.tokenize(text))
    assert offer(sampler, vocabulary, [FILLER]) != wakes


def test_a_trigger_token_and_rewinding_over_it(vocabulary):
    sampler = greedy(vocabulary, Grammar(gbnf="root ::= <[600]> <[601]>", trigger_tokens=(600,)))
    assert offer(sampler, vocabulary, [FILLER, 600])
    assert write(sampler, vocabulary, 1) == [601]
    sampler.rewind(2)
    assert write(sampler, vocabulary, 1) == [FILLER]


@pytest.mark.parametrize("pattern", ["(", "(" * 60_000])
def test_bad_triggers(vocabulary, pattern):
    with pytest.raises(InvalidInputError, match="trigger"):
        greedy(vocabulary, Grammar(gbnf=CALL, trigger_patterns=(pattern,)))


@pytest.mark.parametrize("tokens", [0, 3])
@pytest.mark.parametrize("opened_by_prompt", [False, True])
def test_a_spent_budget_forces_the_end_tag(vocabulary, tokens, opened_by_prompt):
    start, end = vocabulary.tokenize("<think>"), vocabulary.tokenize("</think>")
    prefill = (*start, 13) if opened_by_prompt else ()
    sampler = greedy(
        vocabulary, thinking_budget=budget(tokens, prefill=prefill), banned_tokens=tuple(end[:1])
    )
    assert opened_by_prompt or offer(sampler, vocabulary, start)
    expected = [FILLER] * tokens + end + [FILLER]
    assert write(sampler, vocabulary, len(expected)) == expected
    sampler.rewind(len(expected))
    assert write(sampler, vocabulary, len(expected)) == expected


def test_a_thought_that_the_prompt_closed_is_not_ended_again(vocabulary):
    prefill = (*vocabulary.tokenize("<think>"), 13, *vocabulary.tokenize("</think>"))
    sampler = greedy(vocabulary, thinking_budget=budget(0, prefill=prefill))
    assert write(sampler, vocabulary, 2) == [FILLER, FILLER]


@pytest.mark.parametrize("thought", ["<think>So.</think>\n\n", "a<think></think>"])
def test_tags_count_however_they_are_tokenized(vocabulary, thought):
    tokens = vocabulary.tokenize(thought)
    sampler = greedy(vocabulary, thinking_budget=budget(8))
    assert offer(sampler, vocabulary, tokens)
    assert write(sampler, vocabulary, 12) == [FILLER] * 12
    assert offer(sampler, vocabulary, spell(vocabulary, "<think>"))
    assert write(sampler, vocabulary, 9)[7:] == [FILLER, vocabulary.tokenize("</think>")[0]]


def test_the_budget_lets_a_character_finish(vocabulary):
    sampler = greedy(vocabulary, thinking_budget=budget(1))
    assert offer(sampler, vocabulary, spell(vocabulary, "<think>🦊"))
    assert write(sampler, vocabulary, 1) == vocabulary.tokenize("</think>")[:1]


def test_a_grammar_outranks_the_budget(vocabulary):
    spent = budget(0, prefill=tuple(vocabulary.tokenize("<think>")))
    sampler = greedy(vocabulary, Grammar(gbnf="root ::= <[600]>+"), thinking_budget=spent)
    assert write(sampler, vocabulary, 1) == [600]


def test_a_lazy_grammar_sleeps_through_thoughts(vocabulary):
    grammar = Grammar(gbnf=CALL, trigger_patterns=("<call>",))
    sampler = greedy(vocabulary, grammar, thinking_budget=budget(-1))
    for text in ("<think>", "<call> maybe", "</think>", "<call>"):
        assert offer(sampler, vocabulary, vocabulary.tokenize(text))
    assert not offer(sampler, vocabulary, [FILLER])


def test_the_end_of_a_thought_can_be_the_trigger(vocabulary):
    thinking = ThinkingBudget(tokens=-1, start_tag="<think>", end_tags=("</think>", "<call>"))
    grammar = Grammar(gbnf=CALL, trigger_patterns=("<call>",))
    sampler = greedy(vocabulary, grammar, thinking_budget=thinking)
    assert offer(sampler, vocabulary, vocabulary.tokenize("<think>hm<call>"))
    assert not offer(sampler, vocabulary, [FILLER])

"""No setting and no logit may crash the sampler or make it pick nonsense."""

import math
from dataclasses import fields

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from koboldish.errors import InvalidInputError, KoboldishError
from koboldish.llama.sampler import Sampler
from koboldish.llama.sampler_settings import Grammar, SamplerSettings, Step, ThinkingBudget
from tests.support.logits import distribution, row

FLOATS = [field.name for field in fields(SamplerSettings) if field.type is float]
EXTREMES = st.sampled_from([-3e38, -1, 0, 1e-44, 1e-20, 0.5, 0.999, 2, 1e20, 3e38])
COUNTS = st.sampled_from([-(2**40), -1, 0, 1, 2, 2**40])
ANYTHING = st.fixed_dictionaries(
    {"order": st.permutations(list(Step)).map(tuple), "raw_logprobs": st.booleans()},
    optional=dict.fromkeys(FLOATS, EXTREMES)
    | dict.fromkeys(["top_k", "penalty_range", "dry_allowed_length", "dry_range"], COUNTS)
    | {"mirostat": st.integers(0, 3), "repetition_penalty": EXTREMES.filter(lambda x: x > 0)},
)


@settings(max_examples=300)
@given(options=ANYTHING, logits=st.lists(EXTREMES, min_size=1, max_size=6))
def test_extreme_settings_still_pick_an_offered_token(vocabulary, options, logits):
    offered = dict(enumerate(logits, 500))
    with Sampler(vocabulary, SamplerSettings(seed=1, logprobs=3, **options)) as sampler:
        sampler.start([500, 501] * 200)
        for _ in range(4):
            token = sampler.sample(row(vocabulary, offered))
            assert token.id in offered
            assert all(-math.inf < each.logprob <= 0 for each in (token, *token.top))


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf, 1e39])
@pytest.mark.parametrize("name", FLOATS)
def test_numbers_must_be_finite(vocabulary, name, value):
    with pytest.raises(InvalidInputError, match=name.replace("_", ".")):
        Sampler(vocabulary, SamplerSettings(**{name: value}))


@pytest.mark.parametrize("token", [-1, 32_000, 2**40])
def test_token_ids_must_exist(vocabulary, token):
    budget = ThinkingBudget(tokens=1, start_tag="a", end_tags=("b",), prefill=(token,))
    for options in (
        {"banned_tokens": (token,)},
        {"logit_bias": ((token, 1),)},
        {"grammar": Grammar(gbnf="root ::= .", trigger_tokens=(token,))},
        {"grammar": Grammar(gbnf="root ::= .", prefill=(token,))},
        {"thinking_budget": budget},
    ):
        with pytest.raises(InvalidInputError, match="token id"):
            Sampler(vocabulary, SamplerSettings(**options))
    sampler = Sampler(vocabulary, SamplerSettings())
    with pytest.raises(InvalidInputError, match="token id"):
        sampler.start([token])
    with pytest.raises(InvalidInputError, match="token id"):
        sampler.sample(row(vocabulary, {5: 0}), banned=[token])


def test_every_token_banned(vocabulary):
    everything = tuple(range(vocabulary.vocab_size))
    flat = row(vocabulary, {}, rest=0)
    with pytest.raises(InvalidInputError, match="Every token is banned"):
        Sampler(vocabulary, SamplerSettings(banned_tokens=everything)).sample(flat)
    sampler = Sampler(vocabulary, SamplerSettings(temperature=0))
    with pytest.raises(InvalidInputError, match="Every token is banned"):
        sampler.sample(flat, banned=everything)
    assert sampler.sample(flat, banned=[0]).id == 1
    assert sampler.sample(flat).id == 0


def test_end_tokens_can_be_banned(vocabulary):
    logits = dict.fromkeys(vocabulary.end_tokens, 50) | {500: 0}
    assert distribution(vocabulary, logits, ban_end_tokens=True) == {500: 1}


def test_broken_logits(vocabulary):
    assert distribution(vocabulary, row(vocabulary, {7: 1}, rest=math.nan)) == {7: 1}
    assert distribution(vocabulary, row(vocabulary, {7: math.inf}, rest=0)) == {7: 1}
    with pytest.raises(InvalidInputError, match="not finite"):
        distribution(vocabulary, row(vocabulary, {}, rest=math.nan))


def test_misuse_is_an_error(vocabulary):
    sampler = Sampler(vocabulary, SamplerSettings())
    with pytest.raises(ValueError, match="logits"):
        sampler.sample(np.zeros(5, np.float32))
    with pytest.raises(KoboldishError, match="rewind"):
        sampler.rewind(1)

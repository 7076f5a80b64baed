"""Each sampler against its formula."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from koboldish.llama.sampler import Sampler
from koboldish.llama.sampler_settings import SamplerSettings, Step
from tests.support.logits import distribution, probabilities, row, softmax, spell

A, B, C, D, E, F = range(1000, 1006)
CHANCES = {A: 0.4, B: 0.3, C: 0.15, D: 0.1, E: 0.04, F: 0.01}
LOGITS = {token: math.log(chance) + 2 for token, chance in CHANCES.items()}


def close_to(logits):
    return pytest.approx(softmax(logits), rel=1e-3, abs=1e-7)


def draws(model, count, logits=LOGITS, **options):
    values = row(model, logits)
    with Sampler(model, SamplerSettings(**options)) as sampler:
        return [sampler.sample(values) for _ in range(count)]


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, [A, B, C, D, E, F]),
        ({"top_k": 2}, [A, B]),
        ({"top_k": -1}, [A, B, C, D, E, F]),
        ({"top_p": 0.8}, [A, B, C]),
        ({"top_p": 0}, [A]),
        ({"min_p": 0.2}, [A, B, C, D]),
        ({"min_p": 5}, [A]),
        ({"top_a": 0.7}, [A, B, C]),  # 0.7 * 0.4 ** 2 = 0.112
        ({"top_a": 50}, [A]),
        # The second differences, scaled and summed, are 0.26, 0.79, 0.84 and 1.
        ({"tail_free": 0.1}, [A]),
        ({"tail_free": 0.8}, [A, B]),
        ({"tail_free": 0.9}, [A, B, C]),
        ({"typical": 0.2}, [B]),  # the entropy is 1.42, and B's surprise 1.20
        ({"typical": 0.4}, [B, C]),
        ({"top_n_sigma": 1}, [A, B, C]),  # sigma is 1.26
        ({"xtc_probability": 1, "xtc_threshold": 0.12}, [C, D, E, F]),
        ({"xtc_probability": 1, "xtc_threshold": 0.35}, [A, B, C, D, E, F]),
        ({"xtc_probability": 1, "xtc_threshold": 0.6, "top_k": 2}, [A, B]),
        ({"temperature": 0}, [A]),
        ({"temperature": 0, "order": (Step.TOP_K,), "top_k": 3}, [A, B, C]),
        ({"adaptive_target": 0}, [A, B, C, D, E, F]),
        ({"mirostat": 3, "top_k": 2}, [A, B]),
        ({"mirostat": 2, "mirostat_tau": 1.5, "top_k": 1}, [A, B, C]),  # surprise up to 3 bits
        ({"banned_tokens": (A, C), "top_k": 2}, [B, D]),
        ({"logit_bias": ((A, -math.inf),), "top_k": 1}, [B]),
    ],
)
def test_filters_keep_the_right_tokens(vocabulary, options, kept):
    expected = {token: LOGITS[token] for token in kept}
    assert distribution(vocabulary, LOGITS, **options) == close_to(expected)


def test_tail_free_on_a_flat_distribution(vocabulary):
    assert distribution(vocabulary, dict.fromkeys(LOGITS, 1), tail_free=0.6).keys() == {A, B}


def test_typical_ignores_tokens_of_no_probability(vocabulary):
    assert distribution(vocabulary, LOGITS | {5: -500}, typical=0.2).keys() == {B}


def test_order_matters(vocabulary):
    options = {"temperature": 10, "top_p": 0.6}
    late = distribution(vocabulary, LOGITS, **options)
    early = distribution(vocabulary, LOGITS, order=(Step.TEMPERATURE, Step.TOP_P), **options)
    assert late == close_to({token: LOGITS[token] / 10 for token in (A, B)})
    assert early.keys() == {A, B, C, D}


@pytest.mark.parametrize(("temperature", "exponent"), [(1, 1), (0.2, 2), (0, 1), (1, -3)])
def test_dynamic_temperature(vocabulary, temperature, exponent):
    low, high = max(0, temperature - 0.5), temperature + 0.5
    entropy = -sum(p * math.log(p) for p in CHANCES.values())
    used = low + (high - low) * (entropy / math.log(6)) ** max(0, exponent)
    got = distribution(
        vocabulary, LOGITS, temperature=temperature, dynatemp_range=0.5, dynatemp_exponent=exponent
    )
    assert got == close_to({token: logit / used for token, logit in LOGITS.items()})


@pytest.mark.parametrize("curve", [1, 1.5])
def test_smoothing_follows_temperature(vocabulary, curve):
    gaps = {token: (logit - LOGITS[A]) / 2 for token, logit in LOGITS.items()}
    expected = {
        token: -0.3 * x**2 * (3 - curve) / 2 + 0.3 * x**3 * (curve - 1) / 2
        for token, x in gaps.items()
    }
    options = {"temperature": 2, "smoothing_factor": 0.3, "smoothing_curve": curve}
    assert distribution(vocabulary, LOGITS, **options) == close_to(expected)


@settings(max_examples=60)
@given(
    history=st.lists(st.sampled_from(list(LOGITS)), max_size=12),
    window=st.integers(-1, 14),
    slope=st.sampled_from([-1, 0, 0.3, 1, 2]),
)
def test_penalties(vocabulary, history, window, slope):
    size = max(window, 1)
    recent = history[-math.ceil(size / 2) :]
    expected = dict(LOGITS)
    for token, count in Counter(history[-size:]).items():
        r = 1.5 if token in recent or not 0 < slope <= 1 else 1 + 0.5 * slope
        logit = LOGITS[token]
        expected[token] = (logit / r if logit > 0 else logit * r) - 0.2 - 0.1 * count
    got = distribution(
        vocabulary,
        LOGITS,
        history,
        repetition_penalty=1.5,
        penalty_range=window,
        penalty_slope=slope,
        presence_penalty=0.2,
        frequency_penalty=0.1,
    )
    assert got == close_to(expected)


@pytest.mark.parametrize(
    ("options", "penalty"),
    [
        ({}, 0.8 * 1.75),
        ({"dry_range": 0}, 0.8 * 1.75),
        ({"dry_range": 7}, 0.8),
        ({"dry_range": 4}, 0),
        ({"dry_allowed_length": 4}, 0),
        ({"dry_breakers": ("\n",)}, 0.8),
    ],
)
def test_dry(vocabulary, options, penalty):
    (newline,) = spell(vocabulary, "\n")
    history = [newline, B, C, D, E, newline, B, C]
    got = distribution(vocabulary, LOGITS, history, dry_multiplier=0.8, **options)
    assert got == close_to(LOGITS | {D: LOGITS[D] - penalty})


def test_biases_add_up(vocabulary):
    got = distribution(vocabulary, LOGITS, logit_bias=((F, 2), (A, -1), (F, 1)))
    assert got == close_to(LOGITS | {F: LOGITS[F] + 3, A: LOGITS[A] - 1})


@pytest.mark.parametrize("scale", [-1, 0.5, 3])
def test_guidance(vocabulary, scale):
    guide = {token: 0.3 * rank for rank, token in enumerate(LOGITS)}
    logits = row(vocabulary, LOGITS)
    with Sampler(vocabulary, SamplerSettings(guidance_scale=scale, logprobs=9)) as sampler:
        token = sampler.sample(logits, row(vocabulary, guide))
    expected = {t: g + max(scale, 0) * (LOGITS[t] - g) for t, g in guide.items()}
    assert probabilities(token) == close_to(expected)
    assert np.array_equal(logits, row(vocabulary, LOGITS))


@pytest.mark.parametrize("version", [1, 2])
def test_mirostat_holds_surprise_near_its_target(vocabulary, version):
    zipf = {token: -1.1 * math.log(token) for token in range(1, 500)}
    tokens = draws(vocabulary, 400, zipf, seed=1, mirostat=version, mirostat_tau=3, logprobs=0)
    bits = -np.mean([token.logprob for token in tokens]) / math.log(2)
    assert bits == pytest.approx(3, abs=0.2)


def test_adaptive_p_aims_at_its_target_and_cuts_the_tail(vocabulary):
    tokens = draws(vocabulary, 400, LOGITS | {5: -9}, seed=1, adaptive_target=0.1, logprobs=9)
    assert np.mean([CHANCES[token.id] for token in tokens]) == pytest.approx(0.1, abs=0.04)
    assert probabilities(tokens[0]).keys() == LOGITS.keys()


def test_draws_follow_the_distribution_with_xtc_independent_of_them(vocabulary):
    tokens = draws(vocabulary, 3000, seed=7, xtc_probability=0.5, xtc_threshold=0.2)
    shares = {token: count / 3000 for token, count in Counter(t.id for t in tokens).items()}
    expected = {token: (p + (token != A) * p / 0.6) / 2 for token, p in CHANCES.items()}
    assert shares == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("seed", [0, 42, 2**32 - 1, 2**70])
def test_a_seed_repeats_whatever_else_is_sampled(vocabulary, seed):
    logits = row(vocabulary, LOGITS)
    ours, other = (Sampler(vocabulary, SamplerSettings(seed=s)) for s in (seed, None))
    pairs = [(ours.sample(logits), other.sample(logits)) for _ in range(60)]
    alone = draws(vocabulary, 60, seed=seed)
    assert [pair[0] for pair in pairs] == alone
    assert [pair[1] for pair in pairs] == draws(vocabulary, 60, seed=other.seed) != alone


@pytest.mark.parametrize("shape", ["random", "rising", "ties", "misleading sample"])
@pytest.mark.parametrize("top_k", [0, 5000])
def test_the_shortlist_is_exactly_the_likeliest(vocabulary, shape, top_k):
    ids = np.arange(vocabulary.vocab_size)
    noise = np.random.default_rng(0).normal(size=len(ids))
    logits = {
        "random": noise,
        "rising": ids / 10_000,
        "ties": noise.round(),
        "misleading sample": noise + 10 * (ids % 37 == 0),
    }[shape].astype(np.float32)
    best = np.argsort(-logits, kind="stable")[: top_k or 3000]
    got = distribution(vocabulary, logits, top_k=top_k)
    assert list(got) == best.tolist()
    assert got == close_to({token: float(logits[token]) for token in got})


def test_raw_logprobs_ignore_the_samplers(vocabulary):
    options = {"temperature": 0, "banned_tokens": (A, B), "logprobs": 2, "raw_logprobs": True}
    (token,) = draws(vocabulary, 1, **options)
    assert (token.id, math.exp(token.logprob)) == (C, pytest.approx(0.15))
    assert probabilities(token) == pytest.approx({A: 0.4, B: 0.3})


def test_rewinding_forgets_penalties_and_dry(vocabulary):
    options = {"repetition_penalty": 1.3, "dry_multiplier": 1, "dry_allowed_length": 1}
    prompt = [A, B, C, A]
    with Sampler(vocabulary, SamplerSettings(logprobs=9, **options)) as sampler:
        sampler.start(prompt)
        for token in (B, E, F):
            sampler.sample(row(vocabulary, {token: 0}))
        sampler.rewind(2)
        got = probabilities(sampler.sample(row(vocabulary, LOGITS)))
    assert got == distribution(vocabulary, LOGITS, [*prompt, B], **options)

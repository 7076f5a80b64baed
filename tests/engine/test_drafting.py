"""Guesses make a reply come in fewer batches, and never make it another reply."""

import random

import pytest

from koboldish.engine.draft_budget import DraftBudget
from koboldish.errors import InvalidInputError
from koboldish.llama.sampler_settings import SamplerSettings
from tests.support.engine import GREEDY, complete
from tests.support.roleplay import plain_words
from tests.support.watched import WatchedEngine, options

LINE = "The ferryman hid the spare oars behind the mill before dawn.\n"


@pytest.mark.parametrize("sampling", [GREEDY, SamplerSettings(seed=5, temperature=0.7)])
def test_repeated_text_is_guessed(model, sampling):
    outcomes = []
    for drafts in (True, False):
        with WatchedEngine(model, options(ngram_drafts=drafts)) as engine:
            outcomes.append(complete(engine, LINE * 3, max_tokens=20, sampling=sampling))
    assert outcomes[0].text == outcomes[1].text
    assert outcomes[0].usage.accepted_guesses > 10
    assert outcomes[1].usage.accepted_guesses == 0


@pytest.mark.parametrize("fields", [{}, {"max_context": 48}, {"banned_phrases": ("e a", "th")}])
@pytest.mark.parametrize("draft", ["same", "other"])
def test_a_draft_model(tiny, draft, fields, monkeypatch):
    monkeypatch.setattr("koboldish.engine.drafting._SURE_ENOUGH", -99)  # random weights never are
    monkeypatch.setattr("koboldish.engine.draft_budget.ALLOWED_LOSS", 1e9)  # nor any faster
    model, fields = tiny(), {"max_tokens": 60} | fields
    with WatchedEngine(model, options(ngram_drafts=False)) as engine:
        expected = complete(engine, LINE, **fields)
    with WatchedEngine(model, draft=tiny(blind=draft == "other")) as engine:
        outcome = complete(engine, LINE, **fields)
        assert outcome.tokens == expected.tokens
        usage = outcome.usage
        assert (usage.accepted_guesses > usage.rejected_guesses) == (draft == "same")
        if "max_context" not in fields:
            written = [*engine.traces[-1].prompt, *(token.id for token in outcome.tokens)]
            assert complete(engine, written, verbatim=True).usage.read_tokens <= 1
            assert engine.drift() < 0.02


@pytest.mark.parametrize(
    ("seconds", "acceptance", "least_speed"), [(1.3, 0, 0.97), (6, 0.2, 0.97), (1.5, 0.9, 2)]
)
def test_drafting_goes_on_only_while_it_pays(seconds, acceptance, least_speed):
    """A plain step takes one second, and one with four drafts takes `seconds`."""
    budget, chance, tokens, elapsed = DraftBudget(), random.Random(0), 0, 0
    while tokens < 2000:
        drafted = budget.allows_drafting
        accepted = 4 * (drafted and chance.random() < acceptance)
        step = seconds if drafted else 1
        budget.note(step, 1 + accepted, drafted=drafted)
        tokens, elapsed = tokens + 1 + accepted, elapsed + step
    assert tokens / elapsed >= least_speed


def test_a_phrase_is_taken_back_while_the_draft_model_still_reads(tiny, monkeypatch):
    monkeypatch.setattr("koboldish.engine.draft_budget.ALLOWED_LOSS", 1e9)
    small_batches, prompt = options(context={"batch_size": 32}), LINE * 20
    with WatchedEngine(tiny(), small_batches) as engine:
        opening = complete(engine, prompt, sampling=plain_words(1)).tokens[:3]
        phrase = engine.model.detokenize(token.id for token in opening)
        fields = {"sampling": plain_words(1), "banned_phrases": (phrase,)}
        expected = complete(engine, prompt, **fields).text
    with WatchedEngine(tiny(), small_batches, draft=tiny()) as engine:
        assert complete(engine, prompt, **fields).text == expected


def test_a_draft_model_that_cannot_serve_is_refused(tiny, model):
    with pytest.raises(InvalidInputError, match="another vocabulary"):
        WatchedEngine(tiny(), draft=model)
    with pytest.raises(InvalidInputError, match="recurrent"):
        WatchedEngine(tiny("mamba"), draft=tiny())


def test_a_draft_model_reads_a_long_prompt_in_a_lull(tiny, monkeypatch):
    monkeypatch.setattr("koboldish.engine.drafting._SURE_ENOUGH", -99)
    monkeypatch.setattr("koboldish.engine.draft_budget.ALLOWED_LOSS", 1e9)
    monkeypatch.setattr(DraftBudget, "affords", lambda _, seconds: not seconds)
    lulls = options(ngram_drafts=False, idle_seconds=0)
    with WatchedEngine(tiny(), lulls, draft=tiny()) as engine:
        first = complete(engine, LINE * 15, max_tokens=20)
        assert first.usage.accepted_guesses == 0
        engine.await_idle_reads()
        written = [*engine.traces[-1].prompt, *(token.id for token in first.tokens)]
        assert complete(engine, written, verbatim=True, max_tokens=20).usage.accepted_guesses > 10


def test_ngrams_draft_while_a_draft_model_rests(model, monkeypatch):
    monkeypatch.setattr("koboldish.engine.draft_budget.ALLOWED_LOSS", 0)
    with WatchedEngine(model, draft=model) as engine:
        assert complete(engine, LINE * 3, max_tokens=20).usage.accepted_guesses > 10

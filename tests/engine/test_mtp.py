"""A model's own multi-token heads, on a plain and on a hybrid architecture."""

import asyncio

import pytest

from koboldish.engine.request import Reuse
from koboldish.llama.model import Model
from koboldish.llama.options import ModelOptions
from tests.support.devices import load, run_program, worker
from tests.support.engine import complete
from tests.support.roleplay import Chat, plain_words
from tests.support.tiny import write_mtp_model
from tests.support.watched import WatchedEngine, options

ARCHITECTURES = ["glm4moe", "qwen35"]
ROUNDING = 5e-4
PROMPT = "The ferryman hid the spare oars behind the mill before dawn."


@pytest.fixture(autouse=True)
def drafts_always_pay(monkeypatch):
    monkeypatch.setattr("koboldish.engine.draft_budget.ALLOWED_LOSS", 1e9)


@pytest.fixture(scope="module", params=ARCHITECTURES)
def mtp_model(request, tmp_path_factory):
    path = write_mtp_model(tmp_path_factory.mktemp("mtp"), request.param)
    with Model(path, ModelOptions(mtp=True)) as model:
        yield model


def with_heads(model, **engine):
    return WatchedEngine(model, options(context={"mtp_drafts": 3}, **engine))


def worst_drift(engine, trace):
    return max(engine.drift(trace, step) for step in range(0, len(trace.steps), 7))


@pytest.mark.parametrize("fields", [{}, {"max_context": 48}, {"banned_phrases": ("e a", "th")}])
def test_drafts_change_no_reply(mtp_model, fields):
    with WatchedEngine(mtp_model, options(ngram_drafts=False)) as engine:
        expected = complete(engine, PROMPT, max_tokens=60, **fields)
    with with_heads(mtp_model) as engine:
        outcome = complete(engine, PROMPT, max_tokens=60, **fields)
        assert outcome.tokens == expected.tokens
        assert outcome.usage.accepted_guesses > 5
        assert outcome.usage.rejected_guesses > 0


def test_wrong_drafts_leave_no_trace_among_several_writers(mtp_model):
    async def together(engine):
        replies = (
            asyncio.to_thread(complete, engine, PROMPT[start:], max_tokens=50)
            for start in (0, 4, 13)
        )
        return await asyncio.gather(*replies)

    with with_heads(mtp_model) as engine:
        outcomes = asyncio.run(together(engine))
        assert sum(outcome.usage.rejected_guesses for outcome in outcomes) > 5
        assert max(worst_drift(engine, trace) for trace in engine.traces) < ROUNDING


def test_the_next_turn_goes_on_from_a_reply_that_ended_among_drafts(mtp_model):
    with WatchedEngine(mtp_model, options(ngram_drafts=False)) as engine:
        tokens = [token.id for token in complete(engine, PROMPT, max_tokens=30).tokens]
    with with_heads(mtp_model) as engine:
        for end in range(12, 18):
            stop = mtp_model.detokenize(tokens[end - 2 : end])
            reply = complete(engine, PROMPT, max_tokens=30, stop=(stop,)).tokens
            written = [*engine.traces[-1].prompt, *tokens[: max(end, len(reply))], 300]
            assert complete(engine, written, verbatim=True).usage.exact_tokens > 10
            assert engine.drift() < ROUNDING


def test_the_heads_draft_after_splices_and_switches(mtp_model):
    with with_heads(mtp_model, cache={"reuse": Reuse.ALWAYS}) as engine:
        chats = [Chat(mtp_model, seed, messages=24) for seed in (0, 1)]
        usages = [chat.say(engine) for chat in chats * 6][4:]
    assert all(usage.spliced_tokens > usage.prompt_tokens / 3 for usage in usages)
    assert sum(usage.accepted_guesses + usage.rejected_guesses > 0 for usage in usages) > 6


def test_the_flag_reaches_the_engine(mtp_model):
    guesses = []
    for flags in ([], ["--usemtp", "--draftamount", 1], ["--usemtp"]):
        with load(mtp_model.path, "--usecpu", "--nongramdraft", *flags) as loaded:
            guesses.append(complete(loaded.engine, PROMPT, max_tokens=60).usage.accepted_guesses)
    assert 0 == guesses[0] < guesses[1] < guesses[2]


def test_the_heads_are_fitted_to_another_device_and_draft_there(mtp_model):
    with worker() as lent, load(mtp_model.path, "--rpc", lent.address, "--usemtp") as loaded:
        assert loaded.model.gpu_layers == loaded.model.layers
        assert complete(loaded.engine, PROMPT, max_tokens=60).usage.accepted_guesses > 5


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, "llama"])
def test_a_model_without_heads_runs_and_says_so(architecture, tiny, tmp_path, caplog):
    is_plain = architecture == "llama"
    path = tiny().path if is_plain else write_mtp_model(tmp_path, architecture, with_heads=False)
    with load(path, "--usecpu", "--usemtp") as loaded:
        assert complete(loaded.engine, PROMPT, sampling=plain_words(1)).text
    assert "has no multi-token heads" in caplog.text


def test_a_sidecar_is_refused_as_a_draft_model(tiny, tmp_path):
    flags = ["--model", tiny().path, "--draftmodel", tmp_path / "mtp-Tale.gguf", "--benchmark"]
    finished = run_program(*flags, "--datadir", tmp_path)
    assert finished.returncode
    assert "mtp-Tale.gguf is a draft sidecar" in finished.stderr

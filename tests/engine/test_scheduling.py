"""The queue, shared batches, cancelling and failures."""

import asyncio
import threading

import pytest

from bench.prose import Prose
from koboldish.engine.events import Ending, Progress, Started, Text
from koboldish.errors import BusyError, KoboldishError
from koboldish.llama.binding import LlamaError
from koboldish.llama.context import Context
from tests.support.engine import collect, complete, submit
from tests.support.roleplay import plain_words
from tests.support.watched import WatchedEngine, options

LONG = Prose().take(1500)


@pytest.fixture
def batches(monkeypatch):
    """The size of each feed in each batch. Clearing `.open` holds the engine before its next."""

    class Batches(list):
        open = threading.Event()

    def decode(context, feeds, real=Context.decode):
        seen.open.wait()
        seen.append([len(feed.tokens) for feed in feeds])
        return real(context, feeds)

    seen = Batches()
    seen.open.set()
    monkeypatch.setattr(Context, "decode", decode)
    return seen


def together(engine, batches, *requests):
    """Submit all before any can run. Returns their outcomes, and the order in which they ended."""

    async def run():
        batches.open.clear()
        try:
            jobs = [await submit(engine, **request) for request in requests]
        finally:
            batches.open.set()
        order = []

        async def finish(number):
            outcome = await collect(jobs[number])
            order.append(number)
            return outcome

        return await asyncio.gather(*map(finish, range(len(jobs)))), order

    return asyncio.run(run())


def test_first_come_first_served_up_to_a_limit(tiny, batches):
    requests = [{"prompt": LONG[: 300 - 90 * n], "max_tokens": 9 - 3 * n} for n in range(3)]
    with WatchedEngine(tiny(), options(parallel=1, max_jobs=3)) as engine:
        assert together(engine, batches, *requests)[1] == [0, 1, 2]
        with pytest.raises(BusyError, match="--multiuser"):
            together(engine, batches, *requests, requests[0])


def test_requests_share_batches_and_keep_their_own_random_streams(tiny, batches):
    requests = [
        {"prompt": f"Day {n}", "sampling": plain_words(n), "max_tokens": 20} for n in range(4)
    ]
    with WatchedEngine(tiny()) as engine:
        shared, _ = together(engine, batches, *requests)
        assert [1, 1, 1, 1] in batches
        assert [outcome.text for outcome in shared] == [
            complete(engine, **r).text for r in requests
        ]


def test_requests_that_do_not_fit_together_take_turns(tiny, batches):
    with WatchedEngine(tiny()) as engine:
        outcomes, order = together(engine, batches, *({"prompt": f"{n} {LONG}"} for n in range(3)))
    assert order == [0, 1, 2]
    assert max(map(len, batches)) == 1
    assert not any(outcome.usage.truncated_tokens for outcome in outcomes)


def test_a_long_prompt_does_not_hold_up_a_short_one(tiny, batches):
    with WatchedEngine(tiny(), options(context={"batch_size": 32})) as engine:
        assert together(engine, batches, {"prompt": LONG}, {"prompt": "Hi", "max_tokens": 3})[
            1
        ] == [1, 0]


@pytest.mark.parametrize("ram", [0, 1 << 30])
def test_choices_share_one_reading(tiny, batches, ram):
    with WatchedEngine(tiny(), options(cache={"ram_bytes": ram})) as engine:
        outcome = complete(engine, LONG[:300], choices=3, sampling=plain_words(1))
    assert sorted(done.usage.read_tokens for done in outcome.finishes)[:2] == [0, 0]
    assert len({"".join(outcome.texts(choice)) for choice in range(3)}) == 3
    assert ([1, 1, 1] in batches) == bool(ram)


@pytest.mark.parametrize("moment", [Started, Progress, Text])
def test_cancelling_takes_one_batch_and_keeps_what_was_read(tiny, batches, moment):
    async def run(engine):
        job = await submit(engine, LONG, max_tokens=100)
        async for event in job:
            if isinstance(event, moment):
                job.cancel()
                return len(batches), await collect(job)
        return None

    with WatchedEngine(tiny(), options(context={"batch_size": 16})) as engine:
        before, outcome = asyncio.run(run(engine))
        assert outcome.ending is Ending.CANCELLED
        assert len(batches) <= before + 1
        assert complete(engine, LONG).usage.cached_tokens == outcome.usage.read_tokens


def test_reading_ahead_yields_and_then_goes_on(tiny, batches):
    async def run(engine):
        ahead = await submit(engine, LONG, max_tokens=0, read_ahead=True)
        async for event in ahead:
            if isinstance(event, Progress) and event.read:
                break
        batches.open.clear()
        job = await submit(engine, "Hi")
        batches.open.set()
        await collect(job)
        return await collect(ahead)

    with WatchedEngine(tiny(), options(context={"batch_size": 16})) as engine:
        usage = asyncio.run(run(engine)).usage
        assert usage.cached_tokens > 0
        assert max(map(len, batches)) == 1
        assert complete(engine, LONG).usage.read_tokens == 0


def test_a_failed_batch_ends_its_request_and_no_other(tiny, monkeypatch):
    def fail(*_):
        raise LlamaError("the device is gone")

    with WatchedEngine(tiny()) as engine:
        expected = complete(engine, "The cook").text
        with monkeypatch.context() as patch:
            patch.setattr(Context, "decode", fail)
            with pytest.raises(KoboldishError, match="device is gone"):
                complete(engine, "The cook", choices=2)
        assert complete(engine, "The cook").text == expected
        assert engine.jobs == 0


def test_closing_ends_every_request(tiny):
    async def run(engine):
        jobs = [await submit(engine, "Hi", max_tokens=100_000) for _ in range(2)]
        await asyncio.to_thread(engine.close)
        return [(await collect(job)).ending for job in jobs]

    engine = WatchedEngine(tiny())
    assert asyncio.run(run(engine)) == [Ending.CANCELLED] * 2
    with pytest.raises(BusyError):
        complete(engine, "Hi")

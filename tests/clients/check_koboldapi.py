"""The PyPI client `koboldapi`, unchanged."""

import asyncio
import importlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.kobold import ONCE_UPON_A
from tests.support.server import wait_until

PACKAGE = "koboldapi==0.5.4"
ENDLESS = {"max_length": 2000, "ban_eos_token": True}


@pytest.fixture(scope="module")
def client(clients_folder, koboldish):
    folder = clients_folder / f"{PACKAGE.replace('==', '-')}-{sys.implementation.cache_tag}"
    if not (folder / "koboldapi").exists():
        subprocess.run([sys.executable, "-m", "pip", "install", "-t", folder, PACKAGE], check=True)
    sys.path.append(str(folder))
    yield importlib.import_module("koboldapi").KoboldAPI(koboldish.url)
    sys.path.remove(str(folder))


def test_it_connects(client):
    assert client.get_model().startswith("koboldcpp/SmolLM2")
    assert client.get_version()["result"] == "KoboldCpp"
    assert client.get_max_context_length() == 4096


def test_it_generates_and_streams(client):
    text = client.generate(ONCE_UPON_A, max_length=8, temperature=0)
    assert text.startswith(" time")
    assert client.generate_sync(ONCE_UPON_A, max_length=8, temperature=0) == text
    assert "".join(client.get_last_logprobs()["tokens"]) == text
    assert client.get_performance_stats()["last_token_count"] == 8


def test_it_counts(client):
    ids = client.tokenize("The kettle is on.")
    assert client.count_tokens("The kettle is on.") == {"count": len(ids), "tokens": ids}
    assert client.detokenize(ids) == "The kettle is on."


def test_it_checks_and_aborts(client):
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(client.generate, "A list of rivers:", **ENDLESS)
        wait_until(lambda: client.get_performance_stats()["idle"] == 0)
        so_far = wait_until(client.check_generation)
        assert client.abort_generation() == "true"
        assert reply.result().startswith(so_far)
    assert client.get_performance_stats()["last_token_count"] < 2000


def test_it_aborts_a_stream(client):
    async def abort_at_each_piece():
        pieces = client.stream_generate("A list of rivers:", **ENDLESS)
        return [client.abort_generation() async for _ in pieces]

    assert asyncio.run(abort_at_each_piece())[0] == "true"
    assert client.get_performance_stats()["last_token_count"] < 2000

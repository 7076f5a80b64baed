"""What a client can see of the cache, and ask of it."""

import pytest

from tests.support.kobold import generate

PREFILL = "/api/extra/prefill"


def details(result):
    return result["usage"]["prompt_tokens_details"]


def test_usage_says_what_was_reused_and_why_the_rest_was_not(server):
    prompt = "The lighthouse keeper counted the ships"
    first, again = generate(server, prompt=prompt), generate(server, prompt=prompt)
    assert details(again)["exact_tokens"] >= again["prompt_tokens"] - 1
    unshared = generate(server, prompt=prompt, reuse="off")
    assert details(unshared)["cached_tokens"] == 0
    assert details(unshared)["read_tokens"] == first["prompt_tokens"]
    assert details(unshared)["read_reason"] not in ("", details(first)["read_reason"])


@pytest.mark.parametrize(
    "fields",
    [
        {"prompt": "Fog lay on the harbour all morning, and"},
        {"prompt": " ".join(map(str, range(100, 140))), "max_context_length": 64},
        {"prompt": " ".join(map(str, range(200, 240))), "max_context_length": 64, "memory": "Sums"},
    ],
)
def test_a_prefilled_prompt_is_not_read_again(server, fields):
    ahead = server.post(PREFILL, fields | {"max_length": 4}).json()
    assert ahead["done"]
    assert ahead["usage"]["completion_tokens"] == 0
    result = generate(server, **fields, max_length=4)
    assert result["prompt_tokens"] == ahead["usage"]["prompt_tokens"]
    assert details(result)["read_tokens"] <= 1


def test_clearing_the_cache(server):
    prompt = "A secret that should be forgotten"
    generate(server, prompt=prompt)
    assert server.post("/api/admin/clear_cache").json() == {"success": True}
    assert server.get("/api/extra/cache").json()["ram_bytes"] == 0
    assert details(generate(server, prompt=prompt))["cached_tokens"] == 0

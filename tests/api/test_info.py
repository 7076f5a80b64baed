"""What clients ask while connecting, and the API's own pages."""

import html
import re
from urllib.parse import urlencode

import pytest

from koboldish.api.app import ROUTE_TABLE
from koboldish.runtime import Runtime
from koboldish.settings.declared import Settings
from tests.support.kobold import GENERATE, PERF, generate
from tests.support.server import serve, serve_runtime

NAME = "koboldcpp/SmolLM2-135M-Instruct-Q8_0"


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/api/v1/model", {"result": NAME}),
        ("/api/latest/model/", {"result": NAME}),
        ("/api/v1/info/version", {"result": "1.2.5"}),
        ("/api/v1/config/max_context_length", {"value": 1024}),
        ("/api/extra/true_max_context_length", {"value": 1024}),
        ("/api/v1/config/max_length", {"value": 1024}),
        ("/api/v1/config/soft_prompts_list", {"values": []}),
        ("/api/extra/preloadstory", {}),
        ("/sdapi/v1/sd-models", []),
        ("/ping", {"status": "healthy"}),
    ],
)
def test_short_answers(server, path, expected):
    assert server.get(path).json() == expected


def test_only_what_works_is_advertised(server):
    features = server.get("/api/extra/version").json()
    assert (features["result"], features["version"], features["admin"]) == ("KoboldCpp", "1.104", 0)
    assert {name for name, on in features.items() if on is True} == {"llm", "embeddings", "jinja"}


def test_sillytavern_gets_the_model_and_its_exact_template(server, model):
    assert server.get("/v1/models").json()["data"][0]["id"] == NAME
    props = server.get("/props").json()
    assert props["chat_template"] == model.metadata["tokenizer.chat_template"]
    assert props["default_generation_settings"]["n_ctx"] == 1024


def test_perf_describes_the_last_generation(server):
    assert server.get(PERF).json()["stop_reason"] == -1
    result = generate(server, prompt="A fresh prompt for perf", ban_eos_token=True, sampler_seed=5)
    perf = server.get(PERF).json()
    expected = {
        "last_input_count": result["prompt_tokens"],
        "last_token_count": 4,
        "last_seed": 5,
        "last_usage": result["usage"],
        "stop_reason": 0,
        "total_gens": 1,
        "queue": 0,
        "idle": 1,
    }
    assert {name: perf[name] for name in expected} == expected
    assert perf["last_eval"] * perf["last_eval_speed"] == pytest.approx(1000)


def test_perf_counts_drafted_tokens(server, force):
    words = [f" {letter}" for letter in "abcdefghijkl"]
    generate(server, **force(*words) | {"prompt": "".join(words * 3), "max_length": len(words)})
    perf = server.get(PERF).json()
    assert perf["last_draft_success"] > perf["last_draft_failed"]


def test_tokens_there_and_back(server):
    text = "<|im_start|>Grüße 🦊"
    counted = server.post("/api/extra/tokenize", {"prompt": text, "special": False}).json()
    assert counted["value"] == len(counted["ids"])
    ids = [-1, *counted["ids"], 10**12]
    assert server.post("/api/extra/detokenize", {"ids": ids}).json() == {
        "result": "Grüße 🦊",
        "success": True,
    }
    spelled = server.post("/api/extra/detokenize", {"ids": ids, "special": True})
    assert spelled.json()["result"] == text


@pytest.mark.parametrize("body", [{"const": 7}, {"schema": {"const": 7}}])
def test_json_to_grammar(server, body):
    grammar = server.post("/api/extra/json_to_grammar", body).json()["result"]
    assert generate(server, grammar=grammar)["text"].strip() == "7"


def test_while_the_model_loads_the_port_says_so(tmp_path):
    runtime = Runtime(Settings(model="not loaded yet", port=0, datadir=str(tmp_path)))
    with serve_runtime(runtime) as server:
        for response in (server.post(GENERATE), server.get("/api/v1/model"), server.get("/health")):
            assert (response.status, response.headers["Retry-After"]) == (503, "2")
        assert server.get("/health").json()["status"] == "loading"


def test_without_a_model():
    with serve() as server:
        assert server.get("/api/v1/model").json() == {"result": "inactive"}
        assert server.get("/api/extra/version").json()["llm"] is False
        assert "--model" in server.post(GENERATE).error


def test_the_openapi_document_describes_every_route(server):
    response = server.get("/openapi.json")
    document = response.json()
    operations = [operation for path in document["paths"].values() for operation in path.values()]
    assert len(operations) == sum(route.documented for route in ROUTE_TABLE)
    assert all(operation["summary"] for operation in operations)
    schemas = document["components"]["schemas"]
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', response.text)) <= set(schemas)
    fields = schemas["GenerateBody"]["properties"]
    assert fields["top_k"]["default"] == 100
    assert all(field["description"] for field in fields.values())


def test_the_reference_page_needs_nothing_from_elsewhere(server):
    page = server.get("/api").text
    assert "/api/extra/generate/stream" in page
    assert "results[].usage.prompt_tokens_details.spliced_tokens" in page
    assert not re.search(r"<script|(src|href)=\"(https?:)?//", page)


def story_in(response):
    return html.unescape(re.search(r"<textarea[^>]*>\n(.*)</textarea>", response.text, re.S)[1])


def test_noscript_adds_to_the_text_which_stays_text(server):
    prompt = "</textarea><b>\r\nOnce upon a"
    form = urlencode({"prompt": prompt, "max_length": 1, "temperature": 0})
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    written = server.post("/noscript", f"{form}&generate=1".encode(), headers)
    assert story_in(written) == "</textarea><b>\nOnce upon a time"
    assert "<b>" not in written.text
    assert story_in(server.get(f"/noscript?{form}&generate=1")) == story_in(written)
    assert story_in(server.get(f"/noscript?{form}")) == "</textarea><b>\nOnce upon a"


def test_noscript_survives_half_a_surrogate_pair(server):
    headers = {"Content-Type": "application/x-www-form-urlencoded; charset=unicode_escape"}
    assert story_in(server.post("/noscript", rb"prompt=a\ud800", headers)) == "a?"


def test_noscript_chats(server):
    response = server.get("/noscript?chatmode=1&chatmsg=Hi&max_length=1&generate=1")
    assert story_in(response).startswith("User: Hi\nAssistant:")

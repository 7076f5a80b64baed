"""/v1/messages, through the anthropic package."""

import anthropic
import pytest

from tests.support.anthropic_sdk import client_of
from tests.support.chat import FAMILIES, HELLO, WEATHER
from tests.support.server import serve

QWEN = FAMILIES["qwen3"]
ASK = {"model": "any", "max_tokens": 400, "messages": HELLO}
TOOL = {"name": "get_weather", "input_schema": WEATHER["parameters"]}
both_ways = pytest.mark.parametrize("stream", [False, True])


def create(served, stream=False, **fields):
    with client_of(served.server) as client:
        if not stream:
            return client.messages.create(**ASK | fields)
        with client.messages.stream(**ASK | fields) as events:
            return events.get_final_message()


@both_ways
def test_a_real_reply(real, stream):
    asked = {"system": "Be brief.", "messages": [{"role": "user", "content": "Name a colour."}]}
    message = create(real, stream, max_tokens=3, extra_body={"temperature": 0}, **asked)
    anthropic.types.Message.model_validate(message.to_dict())
    same = real.chat(
        max_tokens=3, messages=[{"role": "system", "content": "Be brief."}, *asked["messages"]]
    )
    assert [block.text for block in message.content] == [same.choices[0].message.content]
    assert (message.stop_reason, message.usage.output_tokens) == ("max_tokens", 3)
    with client_of(real.server) as client:
        counted = client.messages.count_tokens(model="any", **asked).input_tokens
    usage = message.usage
    assert counted == usage.input_tokens + usage.cache_read_input_tokens == same.usage.prompt_tokens


@both_ways
def test_thought_text_and_calls_are_blocks(qwen, stream):
    qwen.force(f"{QWEN.thought}\n{QWEN.calls}")
    thinking = {"type": "enabled", "budget_tokens": 100}
    message = create(qwen, stream, tools=[TOOL], thinking=thinking)
    thought, text, *calls = message.content
    assert (thought.thinking.strip(), text.text.strip()) == ("It is cold.", "Take a coat.")
    assert [(call.name, call.input) for call in calls] == [
        ("get_weather", {"city": "Oslo"}),
        ("get_weather", {"city": "Rome"}),
    ]
    assert message.stop_reason == "tool_use"

    results = [
        {"type": "tool_result", "tool_use_id": calls[0].id, "content": "Snow"},
        {"type": "tool_result", "tool_use_id": calls[1].id, "content": "Lost", "is_error": True},
    ]
    history = [*HELLO, {"role": "assistant", "content": message.content}]
    qwen.force("Brr.")
    answer = create(qwen, tools=[TOOL], messages=[*history, {"role": "user", "content": results}])
    assert (answer.content[0].text, answer.stop_reason) == ("Brr.", "end_turn")
    for part in ("It is cold.", '"Rome"', "<tool_response>\nSnow\n", "\nError: Lost\n"):
        assert part in qwen.prompts[-1]
    assert qwen.prompts[-1].endswith("<think>\n\n</think>\n\n")  # nobody asked for thought


@both_ways
def test_a_stop_sequence_is_named(qwen, stream):
    qwen.force("One. Two.")
    message = create(qwen, stream, stop_sequences=[" Two"])
    assert (message.content[0].text, message.stop_sequence) == ("One.", " Two")
    assert message.stop_reason == "stop_sequence"


def test_a_forced_call_and_a_schema_are_held(real):
    schema = {"type": "object", "properties": {"n": {"enum": [7]}}, "required": ["n"]}
    tools = [TOOL, {"name": "count", "input_schema": schema}]
    [call] = create(real, tools=tools, tool_choice={"type": "tool", "name": "count"}).content
    assert (call.name, call.input) == ("count", {"n": 7})
    wanted = {"format": {"type": "json_schema", "schema": {"enum": ["ebb"]}}}
    assert create(real, output_config=wanted).content[0].text.strip() == '"ebb"'


def test_what_an_agent_sends_does_not_block_it_or_spoil_the_cache(qwen):
    hosted = {"type": "web_search_20250305", "name": "web_search"}
    pdf = {"type": "document", "source": {"type": "base64", "data": "AAAA"}}
    messages = [{"role": "user", "content": [pdf, {"type": "text", "text": "Read it."}]}]
    for stamp in ("1a", "2b"):
        texts = (f"x-anthropic-billing-header: cch={stamp};", "Be brief.")
        system = [{"type": "text", "text": text} for text in texts]
        create(qwen, max_tokens=1, system=system, tools=[hosted, TOOL], messages=messages)
    assert qwen.prompts[-1] == qwen.prompts[-2]
    assert "[document]\nRead it." in qwen.prompts[-1]
    assert "web_search" not in qwen.prompts[-1]


def test_errors_have_anthropics_shape(qwen):
    with pytest.raises(anthropic.BadRequestError, match="tool_choice") as refusal:
        create(qwen, True, tool_choice={"type": "tool", "name": "nobody"})
    assert refusal.value.body["type"] == "error"
    assert refusal.value.body["error"]["type"] == "invalid_request_error"
    qwen.engine.force_failure()
    with pytest.raises(anthropic.APIStatusError, match="api_error"):
        create(qwen, True)


def test_the_password_is_its_api_key(qwen):
    with serve(qwen.engine, password="sesame") as server:
        with client_of(server, "sesame") as client:
            assert client.messages.count_tokens(model="any", messages=HELLO).input_tokens > 5
        wrong = pytest.raises(anthropic.AuthenticationError, match="authentication_error")
        with client_of(server) as client, wrong:
            client.messages.create(**ASK)

import json
import math

import openai
import pytest

from tests.support.server import serve


def test_text_ids_and_stream_agree(real, model):
    whole = real.complete(prompt="Once upon")
    assert whole.choices[0].text.startswith(" a")
    assert (whole.object, whole.choices[0].finish_reason) == ("text_completion", "length")
    assert (whole.usage.prompt_tokens, whole.usage.total_tokens) == (2, 5)

    ids = model.tokenize("Once upon")
    *chunks, last = real.complete(prompt=ids, stream=True, stream_options={"include_usage": True})
    assert "".join(chunk.choices[0].text for chunk in chunks) == whole.choices[0].text
    assert [chunk.choices[0].finish_reason for chunk in chunks][-2:] == [None, "length"]
    details = last.usage.prompt_tokens_details
    assert last.choices == []
    assert details.cached_tokens == details.exact_tokens == 2 - details.read_tokens >= 1


def test_a_stop_string_is_a_stop(real):
    real.engine.force("Hi|\n|Us|er:| more")
    [choice] = real.complete(prompt="A:", stop="\nUser:", max_tokens=9, echo=True).choices
    assert (choice.text, choice.finish_reason) == ("A:Hi", "stop")


@pytest.mark.parametrize("stream", [False, True])
def test_choices_are_numbered_through_a_list_of_prompts(real, stream):
    reply = real.complete(prompt=["Once upon", "1, 2, 3,"], n=2, max_tokens=2, stream=stream)
    texts = [""] * 4
    for part in reply if stream else [reply]:
        for choice in part.choices:
            texts[choice.index] += choice.text
    assert [text.split()[0].rstrip(",") for text in texts] == ["a", "a", "4", "4"]
    assert stream or (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (10, 8)


def test_logprobs_come_with_each_token(real):
    request = {"prompt": "Once upon", "logprobs": 2, "extra_body": {"raw_logprobs": True}}
    [choice] = real.complete(**request).choices
    whole = choice.logprobs
    assert "".join(whole.tokens) == choice.text
    assert whole.text_offset[:2] == [0, len(" a")]
    assert [len(top) for top in whole.top_logprobs] == [2, 2, 2]
    assert [max(top.values()) for top in whole.top_logprobs] == whole.token_logprobs

    # The stop string holds the first two tokens back, so they arrive together.
    held = "".join(whole.tokens[:2]) + "\0"
    parts = [chunk.choices[0] for chunk in real.complete(**request, stream=True, stop=held)][:-1]
    assert [(part.text, part.logprobs.tokens) for part in parts] == [(t, [t]) for t in whole.tokens]
    assert [part.logprobs.text_offset[0] for part in parts] == whole.text_offset
    assert (
        real.complete(prompt="Once upon", logprobs=0).choices[0].logprobs.top_logprobs == [{}] * 3
    )


def test_the_ggufs_sampling_applies_where_a_request_gives_none(scripted):
    def rivals(**extra):
        reply = scripted.complete(
            prompt="The", temperature=1, top_p=1, logprobs=9, extra_body=extra
        )
        return [rival["logprob"] for rival in reply.choices[0].logprobs.content[0]["top_logprobs"]]

    assert len(rivals()) == 3
    assert sum(map(math.exp, rivals())) == pytest.approx(1, abs=1e-3)
    assert len(rivals(top_k=5)) == 5


def test_a_schema(real):
    schema = {"type": "array", "items": {"type": "boolean"}, "minItems": 1, "maxItems": 1}
    reply = real.complete(prompt="Yes?", max_tokens=20, extra_body={"json_schema": schema})
    assert json.loads(reply.choices[0].text) in ([True], [False])


def test_a_stream_is_plain_data_lines_that_end_in_done(scripted):
    scripted.force("a\u2028b")
    text = scripted.server.post(
        "/completions", {"prompt": "x", "stream": True, "logprobs": None}
    ).text
    assert text.isascii()
    assert text.endswith("\n\ndata: [DONE]\n\n")
    assert all(event.startswith("data: ") for event in text.strip().split("\n\n"))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"prompt": [10**12]}, "prompt"),
        ({"prompt": [[1], [-1]]}, "prompt"),
        ({"prompt": [[2], 1]}, "prompt"),
        ({"prompt": []}, "prompt"),
        ({"n": 1000}, "`n`"),
        ({"echo": True, "logprobs": 1, "prompt": "x" * 5000}, "scored"),
        ({"extra_body": {"grammar": "root ::= ("}}, "grammar"),
    ],
)
def test_a_bad_request_names_its_field(scripted, fields, named, stream):
    with pytest.raises(openai.BadRequestError, match=named) as refusal:
        scripted.complete(**{"prompt": "x", "stream": stream} | fields)
    assert refusal.value.type == "invalid_request_error"


def test_suffix_and_infill(scripted):
    scripted.force("b")
    assert scripted.complete(prompt="a<|im_end|>", suffix="c").choices[0].text == "b"
    body = {"input_prefix": "a", "prompt": "b", "input_suffix": "d", "n_predict": 4}
    scripted.force("c")
    reply = scripted.server.post("/infill", body).json()
    assert (reply["content"], reply["stop_type"], reply["tokens_evaluated"]) == ("c", "eos", 7)
    with serve(scripted.engine, spminfill=True) as other:
        scripted.force("c;")
        events = other.events("/infill", body | {"stream": True, "stop": [";"]})
    assert [(event["content"], event["stop"]) for event in events] == [("c", False), ("", True)]
    assert scripted.prompts[-3:] == [
        "<|fim_prefix|>a<|im_end|><|fim_suffix|>c<|fim_middle|>",
        "<|fim_prefix|>ab<|fim_suffix|>d<|fim_middle|>",
        "<|fim_suffix|>d<|fim_prefix|>ab<|fim_middle|>",
    ]


def test_other_files_go_before_the_gap(scripted):
    scripted.force("c")
    extra = [{"filename": "b.py", "text": "x=1"}]
    scripted.server.post("/infill", {"input_prefix": "a", "input_extra": extra})
    before, _, gap = scripted.prompts[-1].partition("<|fim_prefix|>")
    assert "<|file_sep|>b.py\nx=1" in before
    assert gap.startswith("a")


@pytest.mark.parametrize(("bypass", "text"), [(False, "a"), (True, "ab")])
def test_bypass_eos_writes_on_past_an_end_token(scripted, bypass, text):
    scripted.force("a</s>b")
    reply = scripted.complete(prompt="x", extra_body={"bypass_eos": bypass})
    assert reply.choices[0].text == text


def test_a_model_that_cannot_fill_in_says_so(real):
    for path, body in ("/infill", {}), ("/v1/completions", {"suffix": "c"}):
        reply = real.server.post(path, body)
        assert reply.status == 400
        assert "fill-in-the-middle" in reply.error


def written_and_scored(served, opening, stream):
    """Long enough for several batches of logits."""
    fields = {"max_tokens": 80, "logprobs": 1, "extra_body": {"raw_logprobs": True}}
    ids = served.engine.model.tokenize(opening)
    [written] = served.complete(prompt=ids, **fields).choices
    ids += [token["token_id"] for token in written.logprobs.content]
    reply = served.complete(prompt=ids, max_tokens=0, echo=True, logprobs=1, stream=stream)
    [scored] = next(iter(reply)).choices if stream else reply.choices
    assert stream or reply.usage.completion_tokens == 0
    return written, scored


@pytest.mark.parametrize("stream", [False, True])
def test_a_scored_prompt_has_the_logprobs_that_writing_it_would(scripted, stream):
    """On F32 weights. With quantized ones, the size of a batch alone can move one by 0.3."""
    written, scored = written_and_scored(scripted, "The tide went out", stream)
    expected = written.logprobs.token_logprobs
    assert len(expected) == 80
    assert scored.logprobs.token_logprobs[-80:] == pytest.approx(expected, abs=0.002)
    assert expected[1:] != pytest.approx(expected[:-1], abs=0.02)  # so a slip by one would show


@pytest.mark.parametrize("stream", [False, True])
def test_a_real_models_scored_prompt_is_echoed_with_its_logprobs(real, stream):
    opening = "The tide went out"
    written, scored = written_and_scored(real, opening, stream)
    assert scored.text == opening + written.text == "".join(scored.logprobs.tokens)
    assert (scored.logprobs.token_logprobs[0], scored.logprobs.top_logprobs[0]) == (None, None)
    assert math.dist(scored.logprobs.token_logprobs[4:], written.logprobs.token_logprobs) < 1
    assert max(scored.logprobs.top_logprobs[1].values()) > scored.logprobs.token_logprobs[1]


def test_a_scored_prompt_goes_before_each_reply(real):
    reply = real.complete(prompt="The tide", max_tokens=2, echo=True, logprobs=0, n=2)
    for choice in reply.choices:
        assert "".join(choice.logprobs.tokens) == choice.text
        assert choice.logprobs.text_offset[:3] == [0, 3, 8]
        assert len(choice.logprobs.tokens) == 4
    assert reply.system_fingerprint.startswith("fp_")
    assert reply.timings["predicted_n"] == 4

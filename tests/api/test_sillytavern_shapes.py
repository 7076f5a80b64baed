"""The fields that SillyTavern 1.19 sends with its default presets, odd values included."""

import pytest

from tests.support.kobold import GENERATE, STREAM

PROMPT = "User: Is the kettle on?\nMira:"
STOPS = ["\nUser:", "\n***"]
SAMPLERS = {"temperature": 1, "top_p": 0.95, "min_p": 0.01, "top_k": 0, "top_a": 0, "typical": 1}
SAMPLERS |= {"tfs": 1, "rep_pen": 1.1, "mirostat": 0, "mirostat_tau": 5, "mirostat_eta": 0.1}

CLASSIC_GUI = {
    "prompt": PROMPT,
    "max_context_length": 4096,
    "max_length": 3,
    **dict.fromkeys(["use_story", "use_memory", "use_authors_note", "use_world_info"], False),
}
CLASSIC = {
    **CLASSIC_GUI,
    **SAMPLERS,
    "rep_pen_range": 600,
    "rep_pen_slope": 0,
    "sampler_order": [6, 0, 1, 2, 3, 4, 5],
    "singleline": False,
    "use_default_badwordsids": False,
    "grammar": "",
    "stop_sequence": STOPS,
}
ZEROS = (
    "frequency_penalty presence_penalty skew min_tokens smoothing_factor dry_multiplier nsigma "
    "dry_penalty_last_n max_tokens_second mirostat_mode xtc_probability top_n_sigma min_keep "
    "rep_pen_range repetition_penalty_range repeat_last_n"
)
TEXT_COMPLETION = {
    "prompt": PROMPT,
    **SAMPLERS,
    **dict.fromkeys(ZEROS.split(), 0),
    **dict.fromkeys(["max_new_tokens", "max_tokens", "n_predict", "num_predict"], 3),
    **dict.fromkeys(["typical_p", "smoothing_curve", "guidance_scale", "rep_pen_slope"], 1),
    **dict.fromkeys(["repetition_penalty", "repeat_penalty"], 1.1),
    **dict.fromkeys(["stop", "stopping_strings"], STOPS),
    **dict.fromkeys(["truncation_length", "num_ctx"], 4096),
    **dict.fromkeys(["add_bos_token", "skip_special_tokens", "include_reasoning"], True),
    **dict.fromkeys(["ban_eos_token", "ignore_eos"], False),
    **dict.fromkeys(["custom_token_bans", "negative_prompt"], ""),
    "dry_allowed_length": 2,
    "dry_base": 1.75,
    "dry_sequence_breakers": ["\n", ":", '"', "*"],
    "banned_strings": [],
    "api_type": "koboldcpp",
    "sampler_order": [6, 0, 1, 3, 4, 2, 5],
    "xtc_threshold": 0.1,
    "adaptive_target": -0.01,
    "adaptive_decay": 0.9,
    "trim_stop": True,
}


@pytest.mark.parametrize("body", [CLASSIC, CLASSIC_GUI])
def test_koboldai_classic(server, body):
    body = body | {"sampler_seed": 1}
    text = server.post(GENERATE, body).json()["results"][0]["text"]
    assert text.strip()
    assert "".join(event["token"] for event in server.events(STREAM, body)) == text


def test_text_completion(server, submitted):
    body = TEXT_COMPLETION | {"seed": 1, "logprobs": 10}
    choice = server.post("/v1/completions", body).json()["choices"][0]
    assert choice["logprobs"]["text_offset"][0] == 0
    *chunks, done = server.events("/v1/completions", body | {"stream": True})
    assert done == "[DONE]"
    assert "".join(chunk["choices"][0]["text"] for chunk in chunks) == choice["text"]
    assert chunks[0]["choices"][0]["logprobs"]["top_logprobs"][0]
    assert (submitted[0].stop, submitted[0].max_tokens) == (tuple(STOPS), 3)

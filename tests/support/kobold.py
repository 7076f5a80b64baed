"""Shorthand for the Kobold routes."""

GENERATE = "/api/v1/generate"
STREAM = "/api/extra/generate/stream"
CHECK = "/api/extra/generate/check"
ABORT = "/api/extra/abort"
PERF = "/api/extra/perf"

ENDLESS = {"prompt": "Once upon a time", "max_length": 800, "ban_eos_token": True}


def generate(server, **fields):
    response = server.post(GENERATE, {"prompt": "Once upon a", "max_length": 4} | fields)
    assert response.status == 200, response.text
    return response.json()["results"][0]


def stream(server, **fields):
    """The pieces of text, and the last event."""
    *events, last = server.events(STREAM, fields)
    return [event["token"] for event in events], last

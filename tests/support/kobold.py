"""Shorthand for the Kobold routes."""

GENERATE = "/api/v1/generate"
STREAM = "/api/extra/generate/stream"
CHECK = "/api/extra/generate/check"
ABORT = "/api/extra/abort"
PERF = "/api/extra/perf"

ONCE_UPON_A = "A tale.\nOnce upon a"  # the test model goes on with " time"
ENDLESS = {"prompt": "Once upon a time", "max_length": 800, "ban_eos_token": True}


def generate(server, **fields):
    response = server.post(GENERATE, {"prompt": ONCE_UPON_A, "max_length": 4} | fields)
    assert response.status == 200, response.text
    return response.json()["results"][0]


def stream(server, **fields):
    """The pieces of text, and the last event."""
    *events, last = server.events(STREAM, fields)
    return [event["token"] for event in events], last

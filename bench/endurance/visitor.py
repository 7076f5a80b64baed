"""One of the soak's clients. A grammar has the model write its name, which no other may see."""

import random
import re
import socket
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlencode

from bench.endurance.cache_probe import probe_cache
from bench.endurance.own_server import REPOSITORY
from bench.prose import Prose
from koboldish.api.app import ROUTE_TABLE
from koboldish.api.stalls import STALL_SECONDS
from koboldish.stories.documents import new_id
from tests.support.library import LIBRARY

LONG_STORY = f"{LIBRARY}/stories/long"  # more than a socket's buffers hold
# Each keeps a copy of that story in the server, so a varying number would look like a leak.
_STALLERS = 3
_GENERATE, _STREAM = "/api/v1/generate", "/api/extra/generate/stream"
_PIXEL = b"GIF89a\1\0\1\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"
_PLAIN_GETS = [
    route.path
    for route in ROUTE_TABLE
    if route.method == "GET" and not re.search("{|backup|repository", route.path)
]


class UnavailableError(Exception):
    """A 503, which is the right answer while the model is switched."""


class Visitor:
    def __init__(self, server: Any, number: int, stopping: threading.Event) -> None:
        self.name = f"guest{number:02}x"
        self.requests: Counter[tuple[str, str]] = Counter()
        self.tally: Counter[str] = Counter()
        self._server, self._stopping = server, stopping
        self._only_stalls = number < _STALLERS
        self._rng, self._prose = random.Random(number), Prose(number)
        self._history = f"{self.name}: {self._prose.take(200)}"
        self._fields = {"grammar": f'root ::= "{self.name} "{{1000}}', "max_length": 12}

    def act(self) -> None:
        if self._only_stalls:
            self._stall()
            return
        weights: dict[Callable[[], None], float] = {
            self._generate: 3,
            self._stream: 3,
            self._chat: 3,
            self._probe: 3,
            self._abort: 2,
            self._hang_up: 2,
            self._write_story: 2,
            self._look_around: 2,
            self._use_tools: 1,
            self._keep_files: 0.5,
            self._maintain: 0.05,
        }
        (action,) = self._rng.choices(list(weights), list(weights.values()))
        action()

    def _generate(self) -> None:
        body = self._body()
        self._post("/api/extra/prefill", body)
        self._hear(self._post(_GENERATE, body)["results"][0]["text"])
        self._hear(self._post("/api/extra/generate/check", body)["results"][0]["text"])
        self._post("/api/extra/last_logprobs", body)

    def _stream(self) -> None:
        with self._open("POST", _STREAM, self._body()) as call:
            self._hear("".join(event["token"] for event in self._events(call)))

    def _chat(self) -> None:
        body = self._body(n=2, stream=True)
        body["messages"] = [{"role": "user", "content": body.pop("prompt")[-400:]}]
        texts = ["", ""]
        with self._open("POST", "/v1/chat/completions", body) as call:
            for event in self._events(call):
                for choice in event["choices"]:
                    texts[choice["index"]] += choice["delta"].get("content") or ""
        for text in texts:
            self._hear(text)

    def _probe(self) -> None:
        try:
            reused = probe_cache(self._post, self._body()["prompt"])
        except AssertionError as error:
            if "token ids run from" not in str(error):
                raise
            return  # a switch came after the text was tokenized
        self.tally["probes of the cache"] += reused > 0

    def _abort(self) -> None:
        body = self._body(max_length=200, genkey=self._rng.choice(["", new_id()]))
        with self._open("POST", _STREAM, body) as call:
            events = self._events(call)
            first = next(events)["token"]
            self._post("/api/extra/abort", body)
            self._hear(first + "".join(event["token"] for event in events))
        self.tally["aborts"] += 1

    def _hang_up(self) -> None:
        path = self._rng.choice([_GENERATE, _STREAM, "/v1/completions", "/api/extra/prefill"])
        with self._open("POST", path, self._body(max_length=200)):
            self._stopping.wait(self._rng.expovariate(20))
        self.tally["disconnects"] += 1

    def _stall(self) -> None:
        """Leave two streams unread and a request half sent, often until the server gives up."""
        body = self._body(max_length=100, stream=True, logprobs=20, raw_logprobs=True)
        with (
            self._open("POST", "/v1/completions", body),
            self._open("GET", f"{LONG_STORY}/events"),
            socket.create_connection(("127.0.0.1", self._server.port)) as half,
        ):
            half.sendall(b"POST /request HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
            self._stopping.wait(self._rng.choice([5, 20, STALL_SECONDS + 10]))
        self.tally["stalls"] += 1

    def _write_story(self) -> None:
        story, typed, reply = f"{LIBRARY}/stories/{new_id()}", new_id(), new_id()
        node = {"id": typed, "parent": "", "text": self._body()["prompt"]}
        self._call("PUT", story, {"fields": {"name": self.name, "sampling": self._fields}})
        try:
            self._post(f"{story}/edits", {"id": new_id(), "ops": [{"op": "add", "node": node}]})
            self._post(f"{story}/context", {"draft": "Then", "read_ahead": True})
            with self._open("GET", f"{story}/events") as call:
                events = self._events(call)
                next(events)
                self._post(f"{story}/replies", {"ids": [reply], "parent": typed})
                if self._rng.random() < 0.3:
                    self._post(f"{story}/stop", {})
                next(event for event in events if event["type"] == "done")
            texts = {each["id"]: each["text"] for each in self._call("GET", story).json()["nodes"]}
            assert texts[typed] == node["text"], "a story's text changed"
            self._hear(texts[reply].lstrip())
            self._call("GET", f"{story}/nodes/{reply}/tokens")
            self._see(self._call("GET", f"{story}/export?format=text").text)
        finally:
            self._call("DELETE", story)
            self._call("DELETE", f"{LIBRARY}/trash")

    def _keep_files(self) -> None:
        (added,) = self._post(f"{LIBRARY}/import?name=a.txt", self._history.encode())["documents"]
        scenario = self._rng.choice(self._call("GET", f"{LIBRARY}/scenarios").json()["scenarios"])
        # Under one id, so that the library does not grow.
        self._post(f"{LIBRARY}/scenarios/{scenario['id']}", {"id": self.name})
        story = f"{LIBRARY}/stories/{added['id']}"
        avatar = self._call("PUT", f"{story}/avatar", _PIXEL).json()["avatar"]
        self._call("GET", f"{LIBRARY}/avatars/{avatar}")
        self._call("DELETE", f"{story}/avatar")
        self._post(f"{story}/restore", {})
        self._call("GET", f"{LIBRARY}/search?q={self.name}")
        self._call("DELETE", story)

    def _look_around(self) -> None:
        files = re.findall(r'static/[^"]+', self._call("GET", "/").text)
        for path in self._rng.sample([*_PLAIN_GETS, f"/{self._rng.choice(files)}"], 4):
            reply = self._call("GET", path)
            if not path.startswith(LIBRARY):  # which everyone shares
                self._see(reply.text)

    def _use_tools(self) -> None:
        text, model = self._history[:200], self._call("GET", "/api/v1/model").text
        ids = self._post("/api/extra/tokencount", {"prompt": text})["ids"]
        spelled = self._post("/api/extra/detokenize", {"ids": ids})["result"]
        assert spelled == text or self._call("GET", "/api/v1/model").text != model
        self._post("/api/extra/json_to_grammar", {"type": "object"})
        self._post("/v1/embeddings", {"input": text})
        self._hear(self._post("/request", self._body(text=text))["data"]["seqs"][0])
        form = urlencode(self._fields | {"prompt": text, "generate": 1}).encode()
        form_type = {"Content-Type": "application/x-www-form-urlencoded"}
        self._see(self._call("POST", "/noscript", form, form_type).text)
        with self._open("POST", "/infill", self._body()) as call:
            if call.response.status != 400:  # from a model without such tokens
                _check_status(call, "/infill")
                self._hear(call.read().json()["content"])

    def _maintain(self) -> None:
        self._call("GET", f"{LIBRARY}/backup")
        self._call("GET", f"/api/admin/models/repository?name={REPOSITORY}")
        for action in ("save_state", "check_state", "load_state", "clear_state", "clear_cache"):
            self._post(f"/api/admin/{action}", {})

    def _body(self, **fields: object) -> dict[str, Any]:
        """The next turn of a chat that outgrows the context, and now and then is edited."""
        lines = self._history.split("\n")
        if len(lines) > 25:
            del lines[:20]
        if len(lines) > 3 and self._rng.random() < 0.1:
            del lines[self._rng.randrange(len(lines))]
        self._history = "\n".join([*lines, f"{self.name}: {self._prose.take(20)}"])
        return self._fields | {"prompt": self._history, "genkey": new_id()} | fields

    def _hear(self, reply: str) -> None:
        assert (f"{self.name} " * 1000).startswith(reply), f"{self.name} was sent {reply!r}"
        self.tally["replies with text"] += bool(reply)
        self._history += reply[:30]

    def _see(self, text: str) -> None:
        names = set(re.findall(r"guest\d\dx", text)) - {self.name}
        assert not names, f"{self.name} saw the text of {names}"

    @contextmanager
    def _open(self, method: str, path: str, body: Any = None, headers: Any = None) -> Iterator[Any]:
        route = re.sub(r"/stories/[^/]+", "/stories/id", path.partition("?")[0])
        self.requests[method, re.sub("/nodes/[^/]+", "/nodes/id", route)] += 1
        headers = {"User-Agent": self.name, **(headers or {})}
        with self._server.open(method, path, body, headers) as call:
            yield call

    def _call(self, *request: Any) -> Any:
        with self._open(*request) as call:
            _check_status(call, request[1])
            return call.read()

    def _post(self, path: str, body: Any) -> Any:
        return self._call("POST", path, body).json()

    def _events(self, call: Any) -> Iterator[Any]:
        _check_status(call, "a stream")
        for event in call.events():
            if event == "[DONE]":
                return
            if "detail" in event and event["detail"]["type"] == "service_unavailable":
                raise UnavailableError(event["detail"]["msg"])
            assert not event.get("error"), f"a stream ended with {event['error']}"
            yield event


def _check_status(call: Any, what: str) -> None:
    status = call.response.status
    if status == 503:
        raise UnavailableError(call.read().text[:300])
    assert status == 200, f"{what} answered {status}: {call.read().text[:300]}"

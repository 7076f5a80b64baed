import asyncio
from contextlib import contextmanager

import pytest

from bench.prose import Prose
from koboldish.engine.request import Reuse
from koboldish.llama.options import ProjectorOptions
from koboldish.llama.projector import Projector
from tests.support.engine import complete
from tests.support.pictures import MARKS, PROJECTORS, user, write_tiny_projector
from tests.support.roleplay import PLAIN_WORDS
from tests.support.server import serve
from tests.support.watched import WatchedEngine, drift, options


class Seeing:
    """A tiny model with its projector behind HTTP, and one chat with it."""

    def __init__(self, engine, server):
        self.engine, self.server = engine, server
        self.prose = Prose(1)
        self.messages = [{"role": "system", "content": self.prose.take(150)}]
        self.encoded = 0  # chunks
        self._pictures, self._seed = {}, 0
        submit, encode = engine.submit, engine.vision.encode

        def noting_submit(request):
            self._pictures |= request.pictures
            return submit(request)

        def counting_encode(*arguments):
            self.encoded += 1
            return encode(*arguments)

        engine.submit, engine.vision.encode = noting_submit, counting_encode

    def post(self, path="/v1/chat/completions", **fields):
        self._seed += 1
        defaults = {"max_tokens": 16, "seed": self._seed, "temperature": 1, "ban_eos_token": True}
        return self.server.post(path, defaults | {"grammar": PLAIN_WORDS} | fields)

    def answer(self, **fields):
        response = self.post(messages=self.messages, **fields)
        assert response.status == 200, response.text
        reply = response.json()
        self.messages.append(reply["choices"][0]["message"])
        return reply["usage"] | reply["usage"]["prompt_tokens_details"]

    def say(self, *pictures, **fields):
        self.messages.append(user(*pictures, self.prose.take(120)))
        return self.answer(**fields)

    def swipe(self):
        self.messages.pop()
        return self.answer()

    @property
    def logits(self):
        """After the last prompt."""
        return self.engine.traces[-1].steps[0][1]

    def drift(self):
        """Of those from a cold reading's, as a share of their spread."""
        prefills = asyncio.run(self.engine.prefills())
        tokens = max(prefills, key=lambda prefill: prefill.time).tokens.tolist()
        model, projector = self.engine.model, self.engine.vision.projector
        with WatchedEngine(model, options(2048), projector=projector) as cold:
            complete(cold, tokens, pictures=self._pictures, reuse=Reuse.OFF, max_tokens=1)
            expected = cold.traces[-1].steps[0][1]
        return drift(self.logits, expected)


@pytest.fixture(scope="session")
def seeing(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("projectors")

    @contextmanager
    def start(architecture, size=640, *, blind=False, draft=None, seed=3, **engine):
        model, kind = tiny(architecture, blind=blind, marks=MARKS), PROJECTORS[architecture]
        path = folder / f"{kind}-{seed}.gguf"
        if not path.exists():
            write_tiny_projector(path, kind, seed=seed)
        with (
            Projector(model, path, ProjectorOptions(threads=1)) as projector,
            WatchedEngine(model, options(size, **engine), draft, projector) as running,
            serve(running) as server,
        ):
            yield Seeing(running, server)

    return start

"""What the servers of one data folder have said that they saved, to hold the next one to it."""

import random
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from bench.endurance.cache_probe import probe_cache
from bench.endurance.own_server import own_server
from bench.prose import Prose
from bench.report import Table
from koboldish.api.library.state import FILENAME
from koboldish.folders import Folders
from koboldish.stories.documents import new_id
from tests.support.library import LIBRARY, OpenStory, call


class Ledger:
    def __init__(self, home: Path, model: Path, seed: int) -> None:
        self.folders = Folders(home / "data")
        self.rng = random.Random(seed)
        self.tally: Counter[str] = Counter()
        self.saved: dict[str, dict[str, str]] = {}  # each story's texts, by node
        self.prompts: list[str] = []  # since the last start
        self._home, self._model = home, model
        self._saved_prose, self._prompt_prose = Prose(seed), Prose(seed + 1)

    @contextmanager
    def server(self) -> Iterator[Any]:
        """A new one, which has passed the checks."""
        with own_server(self._home, self._model, "--cachedisk", 24) as server:
            self.check_stories(server)
            for prompt in self.prompts[-3:]:
                reused = probe_cache(lambda path, body: server.post(path, body).json(), prompt)
                self.tally["prompts restored from disk"] += reused > 100
            self.prompts.clear()
            yield server
            assert "Traceback" not in server.log, server.log

    def check_stories(self, server: Any) -> None:
        for story, saved in self.saved.items():
            nodes = call(server, "GET", f"/stories/{story}")["nodes"]
            found = {node["id"]: node["text"] for node in nodes}
            assert saved.items() <= found.items(), f"story {story} has lost text"
            assert len(found) % 2 == 0, f"story {story} has half of a save"

    def conclude(self, title: str) -> None:
        with self.server():
            pass
        with closing(sqlite3.connect(self.folders.library / FILENAME)) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert self.tally["prompts restored from disk"], "the cache was never put to the test"
        table = Table(f"{title}: nothing saved was lost, no cache was misread", "What", "Count")
        for row in self.tally.items():
            table.row(*row)

    def new_story(self, server: Any) -> str:
        story: str = OpenStory(server).id
        self.saved[story] = {}
        return story

    def save(self, server: Any, story: str) -> Any:
        """Two passages at once, so that half a save would show."""
        texts = {new_id(): self._saved_prose.take(self.rng.randrange(2000)) for _ in range(2)}
        nodes = [{"id": id, "parent": "", "text": text} for id, text in texts.items()]
        batch = {"id": new_id(), "ops": [{"op": "add", "node": node} for node in nodes]}
        response = server.post(f"{LIBRARY}/stories/{story}/edits", batch)
        if response.status == 200:
            self.saved[story] |= texts
            self.tally["saves"] += 1
        return response

    def generate(self, server: Any) -> Any:
        self.prompts.append(self._prompt_prose.take(900))
        return server.post("/api/v1/generate", {"prompt": self.prompts[-1], "max_length": 2})

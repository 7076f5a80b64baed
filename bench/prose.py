"""An endless supply of sentences, made up from a seed or read from a book."""

import random
import re
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

_WORDS = {
    "who": "the ferryman|a tired clerk|her brother|the old keeper|nobody in the village|the captain"
    "|a girl with a lantern|the miller's widow|our guide|the younger guard|Maren|Tobias|the cook",
    "did": "carried|had forgotten|mended|refused to sell|was looking for|hid|quietly counted"
    "|never mentioned|borrowed|threw away|kept watch over|asked about|painted|had buried",
    "what": "a coil of rope|the harbour ledger|three silver spoons|a sealed letter|the spare oars"
    "|a crate of pears|the broken compass|her father's coat|a map of the marshes|the chapel bell",
    "where": "behind the mill|at the north gate|under the stairs|on the salt road|in the orchard"
    "|beside the weir|above the stable|near the customs house|at the edge of the wood|in the rain",
    "when": "Before dawn|That winter|By the third day|Long after supper|At low tide|On market days"
    "|For a week|Once the fog lifted|Toward evening|In those years|When the bells stopped",
    "why": "the river was rising|no one else would|the lamps had gone out|it seemed the kind thing"
    "|a stranger had paid for it|the roads were closed|there was little else to do|winter was near",
}
_SHAPES = (
    "{when}, {who} {did} {what} {where}.",
    "{who} {did} {what}, because {why}.",
    "{when} {why}, so {who} {did} {what}.",
    "It was {where} that {who} {did} {what}.",
    "Who knew that {who} {did} {what} {where}?",
    "{why}, and {where} {who} {did} {what}.",
)


def _invented(rng: random.Random) -> Iterator[str]:
    while True:
        words = {slot: rng.choice(choices.split("|")) for slot, choices in _WORDS.items()}
        sentence = rng.choice(_SHAPES).format(**words)
        yield sentence[0].upper() + sentence[1:]


class Prose:
    def __init__(self, seed: object = 0, book: Path | None = None) -> None:
        rng = random.Random(str(seed))
        self._sentences = _invented(rng)
        if book:
            text = " ".join(book.read_text(encoding="utf-8-sig").split())
            sentences = re.split(r"(?<=[.!?]) ", text)
            start = rng.randrange(len(sentences))
            self._sentences = cycle(sentences[start:] + sentences[:start])

    def take(self, characters: int) -> str:
        """Whole sentences on one line, at least this long."""
        text = next(self._sentences)
        while len(text) < characters:
            text += " " + next(self._sentences)
        return text

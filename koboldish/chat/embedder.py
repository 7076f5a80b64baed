"""Embeddings for any number of texts, away from the event loop and the engine."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from threading import Event

from koboldish.errors import InvalidInputError
from koboldish.llama.embedding import EmbeddingContext, embedding_frame
from koboldish.llama.model import Model

_BATCH_TOKENS = 512  # short texts share a batch up to this; a longer one has a batch to itself
_DEFAULT_MAX_TOKENS = 4096


@dataclass(frozen=True)
class Embeddings:
    vectors: list[list[float]]
    tokens: int  # after truncation
    truncated_tokens: int


class Embedder:
    """Holds no memory between calls. `max_tokens` limits one text; 0 picks a limit."""

    def __init__(self, model: Model, threads: int = 0, max_tokens: int = 0) -> None:
        self.model = model
        self._threads = threads
        wanted = max_tokens or _DEFAULT_MAX_TOKENS
        self.max_tokens = min(wanted, model.trained_context or wanted)
        self._turn = asyncio.Lock()  # callers wait here, and not in the loop's few threads

    async def embed(
        self, texts: Sequence[str | Sequence[int]], *, truncate: bool = True
    ) -> Embeddings:
        """A unit vector for each text. Cancelling takes effect after the current batch."""
        cancelled = Event()
        async with self._turn:
            try:
                return await asyncio.to_thread(self._embed, texts, truncate, cancelled)
            finally:
                cancelled.set()

    def _embed(
        self, texts: Sequence[str | Sequence[int]], truncate: bool, cancelled: Event
    ) -> Embeddings:
        framed, truncated = self._frame(texts, truncate)
        lengths = list(map(len, framed))
        size = max(*lengths, min(sum(lengths), _BATCH_TOKENS))
        vectors: list[list[float]] = []
        with EmbeddingContext(self.model, size, self._threads) as context:
            for batch in batches(framed, min(size, _BATCH_TOKENS), context.max_texts):
                if cancelled.is_set():
                    break
                vectors += context.embed(batch)
        return Embeddings(vectors, sum(lengths), truncated)

    def _frame(
        self, texts: Sequence[str | Sequence[int]], truncate: bool
    ) -> tuple[list[list[int]], int]:
        first, last = embedding_frame(self.model)
        room = max(1, self.max_tokens - len(first) - len(last))
        framed, truncated = [], 0
        for index, text in enumerate(texts):
            tokens = self._tokenize(text) if isinstance(text, str) else list(text)
            # Ids from a tokenizer may come with their frame.
            tokens = tokens[len(first) :] if tokens[:1] == first else tokens
            tokens = tokens[: len(tokens) - len(last)] if tokens[-1:] == last else tokens
            if len(tokens) > room and not truncate:
                raise InvalidInputError(
                    f"`input[{index}]` has {len(tokens)} tokens and the limit is {room}. "
                    'Split it, or send "truncate": true.'
                )
            truncated += max(0, len(tokens) - room)
            framed.append([*first, *tokens[:room], *last] or self._tokenize(" "))
        return framed, truncated

    def _tokenize(self, text: str) -> list[int]:
        return self.model.tokenize(text, parse_special=False)


def batches(texts: list[list[int]], max_tokens: int, max_texts: int) -> Iterator[list[list[int]]]:
    batch: list[list[int]] = []
    for text in texts:
        if batch and (len(batch) == max_texts or sum(map(len, batch)) + len(text) > max_tokens):
            yield batch
            batch = []
        batch.append(text)
    if batch:
        yield batch

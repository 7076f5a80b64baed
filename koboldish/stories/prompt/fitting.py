"""How much of the history fits. Nothing that is out of view is ever tokenized."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from koboldish.stories.prompt.framing import Framing
from koboldish.stories.prompt.history import utf16_length
from koboldish.stories.prompt.layout import Layout, Rendered
from koboldish.stories.prompt.pieces import Block

_LEAST_KEPT = 200  # characters of the last message, however full the rest is


@dataclass(frozen=True)
class Fit:
    rendered: Rendered
    blocks: list[Block]
    start: Block | None  # the first of the history, if something before it is out of view


@dataclass(frozen=True, kw_only=True)
class Fitter:
    framing: Framing
    layout: Layout
    room: int
    count: Callable[[str], int]
    hold_start: bool  # for a model on which every cut means reading the whole prompt again

    def fit(self, history: Sequence[Block], *, complete: bool) -> Fit:
        spare = self.room - self._assemble([], [], trimmed=False).rendered.tokens
        view, spare = self._take(history[::-1], spare)
        view.reverse()
        if complete and len(view) == len(history):
            examples, _ = self._take(self.framing.examples, spare)
            for some in (examples, []):
                if (fit := self._assemble(some, view, trimmed=False)).rendered.tokens <= self.room:
                    return fit
        view = view or list(history[-1:])
        if self.hold_start:
            view = view[_lasting_start(view) :]
        while (fit := self._assemble([], view, trimmed=True)).rendered.tokens > self.room:
            excess = fit.rendered.tokens - self.room
            if len(view) > 1:
                view = view[min(len(self._take(view, excess - 1)[0]) + 1, len(view) - 1) :]
            elif view and len(view[0].text) > _LEAST_KEPT:
                view = [self._shortened(view[0], excess)]
            else:
                break
        return fit

    def _take(self, blocks: Sequence[Block], spare: int) -> tuple[list[Block], int]:
        taken = []
        for block in blocks:
            cost = self.count(block.text) + self.layout.tokens_per_block
            if cost > spare:
                break
            taken.append(block)
            spare -= cost
        return taken, spare

    def _shortened(self, block: Block, excess: int) -> Block:
        text = block.text
        cut = min(len(text) * (excess + 4) // max(1, self.count(text)) + 1, len(text) - _LEAST_KEPT)
        return replace(block, text=text[cut:], offset=block.offset + utf16_length(text[:cut]))

    def _assemble(self, examples: list[Block], view: list[Block], *, trimmed: bool) -> Fit:
        head = [*self.framing.head, *examples, *self.framing.after_examples]
        body = _weave(view, self.framing.inserts, open_ended=not self.layout.tokens_per_block)
        start = view[0] if trimmed and view else None
        return Fit(self.layout.render(head, body), [*head, *body], start)


def _weave(view: list[Block], inserts: list[Block], *, open_ended: bool) -> list[Block]:
    """Inserts go between lines, so never after one that the model is to finish."""
    places = [index for index, block in enumerate(view) if block.opens_line or not index]
    finished = not (view and open_ended) or view[-1].text.endswith("\n")

    def place(insert: Block) -> int:
        depth = min(insert.depth or int(not finished), len(places))
        return places[-depth] if depth else len(view)

    placed = [(place(insert), insert) for insert in inserts]
    return [block for _, block in sorted([*placed, *enumerate(view)], key=lambda pair: pair[0])]


def _lasting_start(view: Sequence[Block]) -> int:
    """The block with the least hash in the view's first half.

    It stays the least for many turns as the view slides, and no state is needed to find it again.
    """

    def rank(index: int) -> int:
        return zlib.crc32(f"{view[index].offset} {view[index].node}".encode())

    return min(range(len(view) // 2), key=rank, default=0)

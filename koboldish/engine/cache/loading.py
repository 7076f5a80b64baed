"""Carrying a plan out: the cells that it names go to their places in a slot."""

from koboldish.engine.cache.plan import Plan
from koboldish.engine.cache.slot import Slot
from koboldish.engine.cache.span import FRESH, Span, stretches
from koboldish.engine.cache.store import SpanStore
from koboldish.llama.align import Run
from koboldish.llama.binding import LlamaError


def load(plan: Plan, slot: Slot, store: SpanStore) -> bool:
    """False if a span proved unusable. It is then forgotten, and a new plan is needed."""
    keep = next(
        (
            at
            for at, pair in enumerate(zip(plan.cells, slot.cells, strict=False))
            if pair[0] != pair[1]
        ),
        min(len(plan.cells), len(slot.cells)),
    )
    moves, restores = _sources(plan, slot, store, keep)
    if plan.checkpoint:
        restores.append((plan.checkpoint, Run(0, 0, 0)))
    # Files are read before anything moves, so that a lost one does not cost what the slot holds.
    states = {span: store.state(span) for span, _ in restores}
    if lost := [span for span, state in states.items() if state is None]:
        for span in lost:
            store.discard(span)
        return False
    slot.sequence.rearrange(keep, moves)
    for span, run in restores:
        if not _restore(slot, span, states[span] or b"", run):
            store.discard(span)
            slot.clear()
            return False
    slot.cells = plan.cells
    return True


def _sources(
    plan: Plan, slot: Slot, store: SpanStore, keep: int
) -> tuple[list[Run], list[tuple[Span, Run]]]:
    """The runs to move within the slot, and those to restore from spans."""
    context = slot.sequence.context
    resident = {cell: at for at, cell in enumerate(slot.cells[keep:], keep) if context.can_shift}
    # Each shift rounds quantized keys anew. From their span, they are shifted only once.
    prefers_spans = context.options.kv_type not in ("f16", "f32")
    # Each cell's present position plus one, since 0 is FRESH. A cell can be moved only once.
    found = [
        FRESH if prefers_spans and store.in_ram(cell) else resident.pop(cell, -1) + 1
        for cell in plan.cells[keep:]
    ]
    moves = [Run(at - 1, keep + start, length) for start, at, length in stretches(found) if at]
    missing = (FRESH if at else cell for at, cell in zip(found, plan.cells[keep:], strict=True))
    restores = []
    for start, cell, length in stretches(missing):
        if span := store.holding(cell):
            restores.append((span, Run(cell - span.id, keep + start, length)))
        elif cell:
            plan.reuse(keep + start, [FRESH] * length)
    return moves, restores


def _restore(slot: Slot, span: Span, state: bytes, run: Run) -> bool:
    try:
        if span.is_checkpoint:
            slot.sequence.restore_checkpoint(state)
        else:
            slot.sequence.restore_span(state, span.tokens, span.position, run)
    except LlamaError:
        return False
    return True

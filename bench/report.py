"""Printing results as Markdown tables, row by row as they come."""

from collections.abc import Sequence
from operator import truediv
from statistics import median


class Table:
    def __init__(self, title: str, *columns: str) -> None:
        print(f"\n{title}\n")
        self.row(*columns)
        self.row(*["---"] * len(columns))

    def row(self, *cells: object) -> None:
        print("|", " | ".join(map(_shown, cells)), "|", flush=True)


def _shown(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.0f}" if cell >= 100 else f"{cell:.3g}"
    return str(cell)


def times(ratio: float) -> str:
    return f"{ratio:.0f}x" if ratio >= 10 else f"{ratio:.2f}x"


def compared(ours: Sequence[float], *peers: Sequence[float]) -> list[object]:
    """Each one's median speed, then the median ratio of neighbouring runs, to the best peer."""
    ratio = min(median(map(truediv, ours, peer)) for peer in peers)
    return [*map(median, (ours, *peers)), times(ratio)]

"""Finding words anywhere in the library, branches that are not on screen included.

A scan, not an index: it works for every script, with or without spaces, and costs no disk.
"""

from collections.abc import Iterator

import msgspec

from koboldish.stories.documents import FIELDS, Kind
from koboldish.stories.storage.store import Store, Summary

_MAX_RESULTS = 100
_BEFORE, _AFTER = 50, 110
_NOT_PROSE = {"mode", "note_template", "note_role", "logic", "position", "role", "sampling"}
_LINKS = {"characters", "persona", "lorebook", "lorebooks"}


class Hit(Summary):
    node: str | None
    snippet: str


def search(store: Store, query: str) -> list[Hit]:
    """Documents in which one field or passage holds all the words, newest first."""
    words = query.casefold().split()
    hits: list[Hit] = []
    for summary in store.summaries() if words else ():
        if summary.trashed or summary.kind is Kind.SETTINGS:
            continue
        for node, text in _texts(store, summary):
            folded = text.casefold()
            if all(word in folded for word in words):
                snippet = _snippet(text, folded.index(words[0]))
                hits.append(Hit(**msgspec.structs.asdict(summary), node=node, snippet=snippet))
                break
        if len(hits) == _MAX_RESULTS:
            break
    return hits


def _texts(store: Store, summary: Summary) -> Iterator[tuple[str | None, str]]:
    fields = store.fields(FIELDS[summary.kind], summary.id)
    for text in _strings(msgspec.to_builtins(fields)):
        yield None, text
    yield from store.db.execute(
        "SELECT id, text FROM nodes WHERE document = ? AND NOT removed ORDER BY rev DESC",
        (store.key(summary.kind, summary.id),),
    )


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings([value[key] for key in value if key not in _NOT_PROSE | _LINKS])
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)


def _snippet(text: str, at: int) -> str:
    start, end = max(0, at - _BEFORE), at + _AFTER
    return "…" * (start > 0) + " ".join(text[start:end].split()) + "…" * (end < len(text))

"""A story's nodes as blocks: the units in which it is trimmed and notes are placed."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from koboldish.stories.documents import Mode
from koboldish.stories.macros import Macros
from koboldish.stories.prompt.pieces import Block
from koboldish.stories.scene import Scene
from koboldish.stories.tree import Node

_LINE = re.compile(r"[^\n]+\n*|\n+")
_SENTENCE = re.compile(r".{1,1000}?(?:[.!?][\"'”’]?(?= )|[。！？]|\Z)|.{1,1000}", re.DOTALL)
_LONG_LINE = 1000
_SCANNED_PER_MESSAGE = 1000  # characters of a Story, which has no messages


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def history_blocks(scene: Scene, macros: Macros, *, named: bool) -> list[Block]:
    if scene.story.mode is Mode.STORY:
        return list(_story_blocks(scene.history, macros))
    return [
        Block("history", _label(scene, node, named) + macros(text), node.role, node=node.id)
        for node in scene.history
        if (text := node.text.strip())
    ]


def scanned_messages(scene: Scene, macros: Macros) -> list[str]:
    """What lore keys are looked for in, each with its line end."""
    if scene.story.mode is not Mode.STORY:
        named = scene.story.mode is Mode.CHAT
        return [f"{block.text}\n" for block in history_blocks(scene, macros, named=named)]
    text = macros("".join(node.text for node in scene.history))
    ends = reversed(range(len(text), 0, -_SCANNED_PER_MESSAGE))
    return [text[max(0, end - _SCANNED_PER_MESSAGE) : end] for end in ends]


def _label(scene: Scene, node: Node, named: bool) -> str:
    if scene.story.mode is Mode.ADVENTURE:
        return "> " if node.role == "user" else ""
    return f"{scene.name_of(node)}: " if named and node.role != "system" else ""


def _story_blocks(nodes: Sequence[Node], macros: Macros) -> Iterator[Block]:
    """Lines, wherever the nodes begin and end. A very long one comes as sentences."""
    starts = [0, *accumulate(len(node.text) for node in nodes)]
    at, counted, offset = 0, 0, 0
    for line in _LINE.findall("".join(node.text for node in nodes)):
        pieces = _SENTENCE.findall(line) if len(line) > _LONG_LINE else [line]
        for number, piece in enumerate(pieces):
            index = bisect_right(starts, at) - 1
            node, start = nodes[index], starts[index]
            if counted <= start:
                counted, offset = start, 0
            offset += utf16_length(node.text[counted - start : at - start])
            yield Block(
                "history", macros(piece), node=node.id, offset=offset, opens_line=not number
            )
            counted, at = at, at + len(piece)

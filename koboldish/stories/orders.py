"""What a page may ask the model for, and what that means in the tree."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta, Struct

from koboldish.errors import InvalidInputError
from koboldish.stories import probabilities
from koboldish.stories.documents import Count, Id, Mode
from koboldish.stories.probabilities import Token
from koboldish.stories.prompt.pieces import Cue
from koboldish.stories.scene import Scene, load_scene
from koboldish.stories.storage.nodes import Tree
from koboldish.stories.storage.store import Store


class ReplyOrder(Struct):
    ids: Annotated[list[Id], Meta(min_length=1, max_length=8)]
    parent: str | None = None
    speaker: Id | None = None
    role: Literal["assistant", "user"] = "assistant"
    extend: Id | None = None
    token: Count | None = None
    text: str = ""


class ContextOrder(Struct):
    parent: str | None = None
    speaker: Id | None = None
    draft: str = ""
    draft_role: Literal["user", "system"] = "user"
    read_ahead: bool = False


@dataclass(frozen=True)
class Plan:
    scene: Scene
    cue: Cue
    opening: list[Token]
    slot: str = ""  # the one that the replies share, if they are edits


def node_tokens(tree: Tree, id: str) -> list[Token]:
    """An edit keeps the probabilities of the start and end that it left alone."""
    node = tree.node(id)
    packed = tree.details(id).tokens or tree.details(node.slot).tokens
    return probabilities.unpack(packed, node.text)


def plan_reply(store: Store, story: str, order: ReplyOrder, context_size: int) -> Plan:
    if len(set(order.ids)) < len(order.ids):
        raise InvalidInputError("`ids` names a passage twice. Give each its own id.")
    if order.extend is None:
        if order.token is not None or order.text:
            raise InvalidInputError("`token` and `text` need `extend`: the passage to branch from.")
        scene = load_scene(store, story, order.parent, context_size)
        return Plan(scene, Cue(role=order.role, speaker=scene.next_speaker(order.speaker)), [])

    tree = store.tree(story)
    node, opening = tree.node(order.extend), node_tokens(tree, order.extend)
    scene = load_scene(store, story, node.parent, context_size)
    mode = scene.story.mode
    if order.token is not None:
        opening = _branch(opening, order.token, order.text)
    text = "".join(token.text for token in opening)
    if mode is not Mode.STORY:
        opening = probabilities.cut(opening, len(text) - len(text.lstrip()), len(text))
        text = text.lstrip()
    cue = Cue(
        role="user" if node.role == "user" and mode is not Mode.STORY else "assistant",
        speaker=node.speaker if node.speaker in scene.characters else scene.next_speaker(None),
        text=text,
        reasoning=node.reasoning,
    )
    return Plan(scene, cue, opening, node.slot if order.token is None else "")


def _branch(tokens: list[Token], index: int, text: str) -> list[Token]:
    if index > len(tokens):
        raise InvalidInputError(f"`token` is past the passage's {len(tokens)} tokens. Reload it.")
    rivals = tokens[index].top if index < len(tokens) else []
    chance = next((rival.p for rival in rivals if rival.text == text), None)
    return [*tokens[:index], Token(text, chance, rivals)]

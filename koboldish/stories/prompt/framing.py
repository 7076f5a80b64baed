"""All that surrounds the history: instructions, cards, lore and notes, in SillyTavern's order."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from koboldish.stories.documents import NOTE_SLOT, Character, Mode, Position
from koboldish.stories.lore.activation import Verdict
from koboldish.stories.macros import Macros
from koboldish.stories.prompt.pieces import Block, Part, speaker_macros
from koboldish.stories.scene import Scene

_ADVENTURE = (
    "A text adventure. Lines that begin with > are what the player does. "
    "The rest tells, in the second person, what happens next."
)
_CHAT = "A roleplay between {{group}} and {{user}}."
_CHAT_WITH_TEMPLATE = (
    "You are {{char}} in a roleplay with {{user}}. Stay in character, "
    "and write only {{char}}'s next turn."
)
_EXAMPLE_START = re.compile(r"<START>", re.IGNORECASE)


@dataclass(frozen=True)
class Framing:
    head: list[Block]
    examples: list[Block]  # the first to go when room is short
    after_examples: list[Block]
    inserts: list[Block]  # among the history


def frame(scene: Scene, speaker: Character, verdicts: Sequence[Verdict], macros: Macros) -> Framing:
    story = scene.story
    # Rising order puts the weightiest entry nearest to the reply.
    included = sorted((v for v in verdicts if v.included), key=lambda v: v.entry.order)
    outlets = defaultdict(list)
    for verdict in included:
        if verdict.entry.position is Position.OUTLET:
            outlets[f"outlet::{verdict.entry.outlet.strip().lower()}"].append(verdict.content)
    macros = macros.with_values({name: "\n".join(texts) for name, texts in outlets.items()})

    def block(part: Part, text: str) -> Block:
        return Block(part, macros(text).strip())

    def lore(position: Position, depth: int | None = None) -> list[Block]:
        return [
            Block("lore", v.content, v.entry.role, v.entry.depth)
            if position is Position.DEPTH
            else Block("lore", v.content, depth=depth or 0)
            for v in included
            if v.entry.position is position
        ]

    chat = story.mode is Mode.CHAT
    head = [
        block("system", _system(scene, speaker)),
        block("memory", story.memory),
        *lore(Position.BEFORE_CHARACTER),
        *_sheets(scene, macros),
        *lore(Position.AFTER_CHARACTER),
        block("persona", _titled("{{user}}", scene.persona.description)),
        *lore(Position.BEFORE_EXAMPLES),
    ]
    examples = [
        block("examples", f"[An example of how {{{{char}}}} talks]\n{example.strip()}")
        for example in _EXAMPLE_START.split(speaker.examples * chat)
        if example.strip()
    ]
    inserts = [
        *lore(Position.DEPTH),
        Block("note", macros(speaker.note).strip(), speaker.note_role, speaker.note_depth),
        *lore(Position.BEFORE_NOTE, story.note_depth),
        Block("note", macros(_note(scene)).strip(), depth=story.note_depth),
        *lore(Position.AFTER_NOTE, story.note_depth),
        block("system", _with_original(speaker.post_history, "")),
    ]
    return Framing(
        _filled(head), examples, _filled(lore(Position.AFTER_EXAMPLES)), _filled(inserts)
    )


def _filled(blocks: Iterable[Block]) -> list[Block]:
    return [block for block in blocks if block.text]


def _system(scene: Scene, speaker: Character) -> str:
    story = scene.story
    match story.mode:
        case Mode.STORY:
            return ""
        case Mode.ADVENTURE:
            return _ADVENTURE
        case Mode.CHAT:
            own = story.system or (_CHAT_WITH_TEMPLATE if story.use_template else _CHAT)
        case Mode.INSTRUCT:
            own = story.system
    return _with_original(speaker.system, own) if speaker.system.strip() else own


def _with_original(override: str, original: str) -> str:
    return re.sub(r"\{\{original\}\}", lambda _: original, override, count=1, flags=re.IGNORECASE)


def _note(scene: Scene) -> str:
    note, template = scene.story.note.strip(), scene.story.note_template
    return template.replace(NOTE_SLOT, note, 1) if note and NOTE_SLOT in template else note


def _titled(title: str, text: str) -> str:
    return f"[{title}: {text.strip()}]" if text.strip() else ""


def _sheets(scene: Scene, macros: Macros) -> Iterator[Block]:
    """Every member of a group, so that a change of speaker leaves this part as it is."""
    scenarios: dict[str, None] = {}
    for character in scene.characters.values():
        expand = speaker_macros(macros, character, scene.persona)
        description = expand(character.description).strip()
        if description and character.spoken_name not in description:
            description = f"[About {character.spoken_name}]\n{description}"
        yield Block("characters", description)
        yield Block("characters", expand(_titled("{{char}}'s personality", character.personality)))
        scenarios[expand(_titled("Scenario", character.scenario))] = None
    yield from (Block("characters", scenario) for scenario in scenarios)

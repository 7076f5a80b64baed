"""What a prompt is assembled from."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from koboldish.stories.documents import Character, Persona, Role
from koboldish.stories.macros import Macros

Part = Literal["system", "memory", "characters", "persona", "examples", "lore", "note", "history"]


@dataclass(frozen=True)
class Block:
    """Whole lines, which the cache can splice in and out; or a piece of the history."""

    part: Part
    text: str
    role: Role = "system"
    depth: int = 0  # among the history: how many of its lines or messages follow
    node: str = ""  # in the history: where it begins
    offset: int = 0  # in UTF-16 units, as a browser counts
    opens_line: bool = True


@dataclass(frozen=True, kw_only=True)
class Cue:
    """The reply that is asked for."""

    role: Role = "assistant"
    speaker: str | None = None  # the character in whose scene it is
    text: str = ""  # how it begins
    reasoning: str = ""
    now: datetime = field(default_factory=datetime.now)


def speaker_macros(macros: Macros, character: Character, persona: Persona) -> Macros:
    return macros.with_values(
        {
            "char": character.spoken_name,
            "user": persona.spoken_name,
            "description": character.description,
            "personality": character.personality,
            "scenario": character.scenario,
            "persona": persona.description,
        }
    )

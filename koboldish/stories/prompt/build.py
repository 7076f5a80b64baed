"""The prompt for a scene, with an account of what is in it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from koboldish.chat.conversation import Conversation
from koboldish.chat.prompt import Prompt
from koboldish.errors import InvalidInputError
from koboldish.stories.documents import Character, Json, Mode
from koboldish.stories.lore.activation import Scan, Verdict, activate, running_timers
from koboldish.stories.macros import Macros
from koboldish.stories.prompt.fitting import Fit, Fitter
from koboldish.stories.prompt.framing import frame
from koboldish.stories.prompt.history import history_blocks, scanned_messages
from koboldish.stories.prompt.layout import Layout, PlainLayout, TemplateLayout
from koboldish.stories.prompt.pieces import Cue, speaker_macros
from koboldish.stories.scene import Scene

_MAX_NAMES_AS_STOPS = 32


@dataclass(frozen=True, kw_only=True)
class Reader:
    """The model, as far as a prompt depends on it."""

    room: int  # tokens, the reply's aside
    count: Callable[[str], int]
    apply_template: Callable[[Conversation], Prompt]
    can_splice: bool = True


@dataclass(frozen=True, kw_only=True)
class StoryPrompt:
    fit: Fit
    reader: Reader
    name: str  # of the one who speaks next
    stops: tuple[str, ...]
    verdicts: list[Verdict]
    timers: dict[str, int]

    def account(self) -> Json:
        """For the context view. Tokenizes the parts, so it blocks."""
        rendered, start = self.fit.rendered, self.fit.start
        parts: Counter[str] = Counter()
        for block in self.fit.blocks:
            parts[block.part] += self.reader.count(block.text)
        # Parts can merge at their edges into fewer tokens than they have apart.
        rest = rendered.tokens - parts.total()
        parts["format" if rest > 0 else "history"] += rest
        warnings = [f"“{v.name}” was skipped: {v.reason}." for v in self.verdicts if v.runaway]
        if rendered.tokens > self.reader.room:
            warnings.append(
                "Memory, characters, lore and notes leave no room for the story, so their start is "
                "cut off. Shorten them or the reply length, or raise --contextsize."
            )
        return {
            "tokens": rendered.tokens,
            "prompt": rendered.text,
            "parts": [{"name": name, "tokens": tokens} for name, tokens in (+parts).items()],
            "start": start and {"node": start.node, "offset": start.offset},
            "lore": list(map(_account_for, self.verdicts)),
            "warnings": warnings,
        }


def _account_for(verdict: Verdict) -> Json:
    names = ("book", "name", "included", "reason", "tokens")
    return {"entry": verdict.index} | {name: getattr(verdict, name) for name in names}


def turn_seed(scene: Scene) -> str:
    """Changes with each reply, and not while the person types."""
    reply = scene.last_reply
    return f"{scene.id} {reply.slot if reply else ''}"


def build_prompt(scene: Scene, cue: Cue, reader: Reader) -> StoryPrompt:
    story, count = scene.story, cache(reader.count)
    if cue.role == "user" and story.mode not in (Mode.CHAT, Mode.ADVENTURE):
        raise InvalidInputError("The model can write your turn only in Chat and Adventure.")
    nobody = Character("Character" if story.mode is Mode.CHAT else "Assistant")
    cast = list(scene.characters.values()) or [nobody]
    speaker = scene.characters.get(cue.speaker or "", cast[0])
    shared = Macros(
        values={"group": ", ".join(character.spoken_name for character in cast)},
        story_seed=scene.id,
        turn_seed=turn_seed(scene),
        now=cue.now,
    )
    macros = speaker_macros(shared, speaker, scene.persona)
    settled = speaker_macros(shared, cast[0], scene.persona).settled()

    scan = Scan(
        messages=scanned_messages(scene, settled) if scene.lorebooks else [],
        turn=scene.turn,
        timers=scene.timers,
        settings=scene.settings,
        budget=round(reader.room * scene.settings.lore_budget / 100),
        macros=macros,
        count=count,
    )
    verdicts = activate(scene.lorebooks, scan)

    chat = story.mode is Mode.CHAT
    templated = story.mode is Mode.INSTRUCT or (chat and story.use_template)
    named = chat and (not templated or len(cast) > 1 or cue.role == "user")
    name = scene.persona.spoken_name if cue.role == "user" else speaker.spoken_name
    opening = (f"{name}: " if named else "> " if cue.role == "user" else "") + cue.text
    layout: Layout = PlainLayout(story.mode, opening, reader.count)
    if templated:
        layout = TemplateLayout(cue, opening, reader.apply_template)
    fitter = Fitter(
        framing=frame(scene, speaker, verdicts, macros),
        layout=layout,
        room=reader.room,
        count=count,
        hold_start=not reader.can_splice,
    )
    return StoryPrompt(
        fit=fitter.fit(history_blocks(scene, settled, named=named), complete=scene.complete),
        reader=reader,
        name=name if chat else "",
        stops=_stops(scene, cue, name, templated=templated),
        verdicts=verdicts,
        timers=running_timers(verdicts, scan),
    )


def _stops(scene: Scene, cue: Cue, name: str, *, templated: bool) -> tuple[str, ...]:
    """Where the model would begin someone else's turn."""
    if scene.story.mode is Mode.ADVENTURE:
        return ("\n",) if cue.role == "user" else ("\n>", "\n[")
    if scene.story.mode is not Mode.CHAT:
        return ()
    names = [name, scene.persona.spoken_name, *(c.spoken_name for c in scene.characters.values())]
    names += (scene.name_of(node) for node in reversed(scene.history) if node.role != "system")
    turns = [f"\n{name}:" for name in dict.fromkeys(names)][:_MAX_NAMES_AS_STOPS]
    return (*turns, *(() if templated else ("\n***", "\n[An example")))

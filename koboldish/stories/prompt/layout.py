"""Blocks as one text: plainly, or through the model's chat template."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from koboldish.chat.conversation import Conversation, Message
from koboldish.chat.prompt import Prompt
from koboldish.stories.documents import Mode
from koboldish.stories.prompt.pieces import Block, Cue

# Between the head and the history, and after each block of the history.
_RULES = {Mode.STORY: "\n\n", Mode.ADVENTURE: "\n\n", Mode.CHAT: "\n***\n"}
_ENDINGS = {Mode.STORY: "", Mode.ADVENTURE: "\n\n", Mode.CHAT: "\n"}


@dataclass(frozen=True)
class Rendered:
    text: str
    tokens: int
    templated: Prompt | None = None
    owes_space: bool = False  # a final space was left for the model's next token to bring


@dataclass(frozen=True)
class PlainLayout:
    mode: Mode
    opening: str  # of the reply, such as its speaker's name
    count: Callable[[str], int]

    @property
    def tokens_per_block(self) -> int:
        return len(_ENDINGS[self.mode])

    def render(self, head: Sequence[Block], body: Sequence[Block]) -> Rendered:
        text = "\n".join(block.text for block in head) + _RULES[self.mode] * bool(head)
        text += "".join(map(self._written, body)) + self.opening
        # Tokens begin with their space, so a model that is handed one writes badly.
        prompt = text.removesuffix(" ")
        return Rendered(prompt, self.count(prompt), owes_space=prompt != text)

    def _written(self, block: Block) -> str:
        return block.text + (_ENDINGS[self.mode] if block.part == "history" else "\n")


@dataclass(frozen=True)
class TemplateLayout:
    cue: Cue
    opening: str
    apply: Callable[[Conversation], Prompt]
    tokens_per_block = 5

    def render(self, head: Sequence[Block], body: Sequence[Block]) -> Rendered:
        messages = [Message("system", "\n".join(block.text for block in head))] if head else []
        messages += (Message(block.role, block.text) for block in body)
        opening = self.opening.removesuffix(" ")
        continues = bool(opening or self.cue.reasoning)
        if continues:
            messages.append(Message("assistant", opening, self.cue.reasoning))
        conversation = Conversation(
            messages=tuple(messages or [Message("user")]), continue_final=continues
        )
        prompt = self.apply(conversation)
        return Rendered(prompt.text, len(prompt.tokens), prompt, opening != self.opening)


Layout = PlainLayout | TemplateLayout

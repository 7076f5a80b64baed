"""The model that a story is written with, and the request that a scene makes of it."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from typing import Protocol

from koboldish.chat.templates import ChatTemplates
from koboldish.chat.turn import prompt_space
from koboldish.engine.engine import Engine
from koboldish.engine.events import Event
from koboldish.engine.order import context_limit
from koboldish.engine.request import Request
from koboldish.stories.documents import Mode
from koboldish.stories.prompt.build import Reader, StoryPrompt, build_prompt
from koboldish.stories.prompt.pieces import Cue
from koboldish.stories.scene import Scene
from koboldish.stories.sentences import last_stretch

_RIVALS = 6


class Generation(Protocol):
    def __aiter__(self) -> AsyncIterator[Event]: ...
    def abort(self) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Stage:
    engine: Engine
    templates: ChatTemplates
    request: Request  # the story's samplers and limits, without a prompt
    generate: Callable[[Request], AbstractAsyncContextManager[Generation]]

    @property
    def context_size(self) -> int:
        return context_limit(self.engine.options, self.request.max_context)

    @property
    def reply_tokens(self) -> int:
        limit = self.engine.reply_limit(self.request.max_tokens, self.request.max_context)
        return max(1, min(limit, self.context_size // 2))

    def enough_tokens(self, mode: Mode) -> int:
        """How long a reply must be before it may stop at a sentence's end."""
        runs_out = mode is Mode.INSTRUCT or self.request.sampling.ban_end_tokens
        return self.reply_tokens if runs_out else last_stretch(self.reply_tokens)

    def prepare(self, scene: Scene, cue: Cue) -> tuple[StoryPrompt, Request]:
        """Blocks."""
        base = self.request
        reader = Reader(
            room=prompt_space(self.engine, base) - self.reply_tokens,
            count=self._count,
            apply_template=self.templates.render,
            can_splice=self.engine.can_splice,
        )
        prompt = build_prompt(scene, cue, reader)
        rendered = prompt.fit.rendered
        sampling = replace(
            base.sampling,
            logprobs=_RIVALS,
            raw_logprobs=True,  # the rivals that the samplers cut are the ones worth seeing
            ban_end_tokens=base.sampling.ban_end_tokens or scene.story.mode is Mode.STORY,
        )
        request = replace(
            base,
            prompt=() if rendered.templated else self._tokenize(rendered.text),
            verbatim=False,
            max_tokens=self.reply_tokens,
            sampling=sampling,
            stop=(*base.stop, *prompt.stops),
        )
        return prompt, rendered.templated.constrain(request) if rendered.templated else request

    def piece(self, token: int) -> bytes:
        """Nothing for a control token, which cannot be chosen as text."""
        model = self.engine.model
        return b"" if token in model.control_tokens else model.piece(token)

    def _count(self, text: str) -> int:
        return len(self._tokenize(text))

    def _tokenize(self, text: str) -> list[int]:
        """Final line ends as they are spelled before a word.

        Many vocabularies spell a blank line differently at the very end of a text, with a token
        that the model has seen only before digits or other oddities.
        """
        model = self.engine.model
        if text.endswith("\n"):
            *tokens, word = model.tokenize(f"{text}A")
            if model.piece(word) == b"A":
                return tokens
        return model.tokenize(text)

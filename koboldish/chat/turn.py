"""From a conversation to a request that fits the engine's context."""

import logging
from dataclasses import dataclass, replace

from koboldish.chat.conversation import Conversation
from koboldish.chat.overflow import shortenings
from koboldish.chat.prompt import Prompt
from koboldish.chat.templates import ChatTemplates
from koboldish.engine.engine import Engine
from koboldish.engine.order import context_limit
from koboldish.engine.request import Request
from koboldish.errors import InvalidInputError

log = logging.getLogger("koboldish.chat")

_SHORTEST_REPLY = 16


@dataclass(frozen=True)
class Turn:
    request: Request
    prompt: Prompt
    dropped_messages: int


def prompt_space(engine: Engine, request: Request) -> int:
    """Tokens for the prompt and the reply, beside what the engine puts before them."""
    context = context_limit(engine.options, request.max_context)
    before = (
        len(engine.model.tokenize(text)) for text in (request.memory, request.negative_prompt)
    )
    return context - sum(before) - 2  # BOS and a separator


def prepare_turn(
    engine: Engine, templates: ChatTemplates, conversation: Conversation, request: Request
) -> Turn:
    """Blocks while it renders. `request` gives all but the prompt."""

    def count(text: str) -> int:
        return len(engine.model.tokenize(text))

    reply = engine.reply_limit(request.max_tokens, request.max_context)
    usable = prompt_space(engine, request)
    # Many clients ask for a huge reply to mean "no limit". That must not cost them the history.
    room = usable - min(reply, usable // 2)
    # At some four bytes a token: a quarter of the room where each cut means reading it all again.
    step = max(1, room // 8 if engine.can_splice else room)

    for messages in shortenings(conversation.messages, room, step=step, count=count):
        prompt = templates.render(replace(conversation, messages=messages))
        if len(prompt.tokens) <= room:
            break
    spare = usable - len(prompt.tokens)
    if spare < min(reply, _SHORTEST_REPLY):
        raise InvalidInputError(
            f"The system message and the last turn take {len(prompt.tokens)} tokens, and the "
            f"context has room for {max(usable, 0)}. Shorten them, or raise --contextsize."
        )
    dropped = len(conversation.messages) - len(messages)
    if dropped:
        log.info("The chat has outgrown the context: its %d oldest messages are left out.", dropped)
    return Turn(prompt.constrain(replace(request, max_tokens=min(reply, spare))), prompt, dropped)

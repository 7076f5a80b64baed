"""From a conversation to a request that fits the engine's context."""

import logging
from dataclasses import dataclass, replace

from koboldish.chat.conversation import Conversation
from koboldish.chat.overflow import shortenings
from koboldish.chat.prompt import Prompt
from koboldish.chat.templates import ChatTemplates
from koboldish.engine.engine import Engine
from koboldish.engine.request import Request
from koboldish.errors import InvalidInputError

log = logging.getLogger("koboldish.chat")

_SHORTEST_REPLY = 16


class ContextOverflowError(InvalidInputError):
    """Not even the system message and the last turn fit."""


@dataclass(frozen=True)
class Turn:
    request: Request
    prompt: Prompt
    dropped_messages: int


def prepare_turn(
    engine: Engine, templates: ChatTemplates, conversation: Conversation, request: Request
) -> Turn:
    """Blocks while it renders. `request` gives all but the prompt."""

    def count(text: str) -> int:
        return len(engine.model.tokenize(text))

    context = min(request.max_context or engine.context_size, engine.context_size)
    reply = engine.reply_limit(request.max_tokens, request.max_context)
    # The engine puts these before the prompt, with a BOS and a separator.
    usable = context - count(request.memory) - count(request.negative_prompt) - 2
    # Many clients ask for a huge reply to mean "no limit". That must not cost them the history.
    room = usable - min(reply, context // 2)
    # At some four bytes a token: a quarter of the room where each cut means reading it all again.
    step = max(1, room // 8 if engine.can_splice else room)

    for messages in shortenings(conversation.messages, room, step=step, count=count):
        prompt = templates.render(replace(conversation, messages=messages))
        if len(prompt.tokens) <= room:
            break
    spare = usable - len(prompt.tokens)
    if spare < min(reply, _SHORTEST_REPLY):
        raise ContextOverflowError(
            f"messages: the system message and the last turn take {len(prompt.tokens)} tokens, and "
            f"the context holds {context}; shorten them or start with a larger --contextsize"
        )
    dropped = len(conversation.messages) - len(messages)
    if dropped:
        log.info("The chat has outgrown the context: its %d oldest messages are left out.", dropped)
    return Turn(prompt.constrain(replace(request, max_tokens=min(reply, spare))), prompt, dropped)

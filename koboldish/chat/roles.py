"""Roleplay clients send roles in any order. Many templates refuse that, or lose text over it."""

from collections.abc import Iterable
from dataclasses import replace

from koboldish.chat.conversation import Message

# A strict template raises on this chat, or leaves part of it out.
UNRULY_CHAT = tuple(
    Message(role, f"unruly message {number}.")
    for number, role in enumerate(
        ("system", "system", "assistant", "assistant", "user", "system", "user", "user")
    )
)


def alternate(messages: Iterable[Message]) -> list[Message]:
    """The same text as at most one system message, then user and assistant in turn."""
    tidy: list[Message] = []
    for message in messages:
        previous = tidy[-1].role if tidy else "system"
        role = "user" if message.role == "system" and previous != "system" else message.role
        if role == "assistant" and previous == "system":
            tidy.append(Message("user"))
        if tidy and tidy[-1].role == role != "tool" and not tidy[-1].tool_calls:
            content = "\n\n".join(filter(None, (tidy.pop().content, message.content)))
            tidy.append(replace(message, role=role, content=content))
        else:
            tidy.append(replace(message, role=role))
    if [message.role for message in tidy] == ["system"]:
        tidy.append(Message("user"))
    return tidy

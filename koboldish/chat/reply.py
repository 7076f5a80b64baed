"""Splits a reply into content, reasoning and tool calls while it is being written."""

import secrets
import string
import time
from dataclasses import dataclass

from koboldish.chat.conversation import Message, ToolCall
from koboldish.engine.events import Text
from koboldish.errors import InvalidInputError
from koboldish.llama.chat import ParsedReply, ReplyParser

# llama.cpp parses the whole reply each time, so a long and fast one is parsed less often.
_SHORT_REPLY = 2000  # characters
_PARSING_SHARE = 0.05  # of the time


@dataclass(frozen=True)
class CallDelta:
    index: int
    id: str  # empty after the call's first delta
    name: str
    arguments: str


@dataclass(frozen=True)
class Delta:
    content: str = ""
    reasoning: str = ""
    tool_calls: tuple[CallDelta, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.content or self.reasoning or self.tool_calls)


class ReplyReader:
    """The deltas add up to `message`, which leaves out the start of a continued message."""

    def __init__(self, parser: ReplyParser | None) -> None:
        self._parser = parser
        self._text = ""
        self._tokens: list[int] = []
        self._rested_at = 0.0
        self._calls: list[ToolCall] = []
        self._opening = self._parse(finished=False) or ParsedReply()
        self._content = self._opening.content
        self._reasoning = self._opening.reasoning

    @property
    def message(self) -> Message:
        content = self._content.removeprefix(self._opening.content)
        reasoning = self._reasoning.removeprefix(self._opening.reasoning)
        return Message("assistant", content, reasoning, tuple(self._calls))

    def add(self, event: Text) -> None:
        """Take text without parsing it yet, for a reply that nobody watches."""
        self._text += event.text
        self._tokens += (token.id for token in event.tokens)

    def feed(self, event: Text) -> Delta:
        self.add(event)
        started = time.perf_counter()
        if not event.text or (len(self._text) > _SHORT_REPLY and started < self._rested_at):
            return Delta()
        parsed = self._parse(finished=False)
        self._rested_at = started + (time.perf_counter() - started) / _PARSING_SHARE
        return self._advance(parsed, finished=False) if parsed else Delta()

    def finish(self) -> Delta:
        return self._advance(self._parse(finished=True) or self._salvage(), finished=True)

    def _parse(self, *, finished: bool) -> ParsedReply | None:
        if self._parser is None:
            return ParsedReply(self._text)
        try:
            return self._parser.parse(self._text, self._tokens, finished=finished)
        except InvalidInputError:
            return None

    def _salvage(self) -> ParsedReply:
        """A reply that breaks the format keeps what did parse, and the rest as content."""
        parsed = self._parse(finished=False) or self._opening
        if parsed.tool_calls:
            return parsed
        content = max(parsed.content, self._content, key=len)
        reasoning = max(parsed.reasoning, self._reasoning, key=len)
        rest = self._text
        for known, opening in (
            (reasoning, self._opening.reasoning),
            (content, self._opening.content),
        ):
            if written := known.removeprefix(opening):
                rest = rest.partition(written)[2]
        return ParsedReply(content + rest, reasoning)

    def _advance(self, parsed: ParsedReply, *, finished: bool) -> Delta:
        content = _growth(self._content, parsed.content)
        reasoning = _growth(self._reasoning, parsed.reasoning)
        if not self._content and content.isspace() and (parsed.tool_calls or not finished):
            content = ""  # it may be only the gap before a call
        self._content += content
        self._reasoning += reasoning
        named = (call for call in parsed.tool_calls if call.name)
        calls = (self._advance_call(index, call) for index, call in enumerate(named))
        return Delta(content, reasoning, tuple(c for c in calls if c.id or c.name or c.arguments))

    def _advance_call(self, index: int, call: ToolCall) -> CallDelta:
        if index == len(self._calls):
            usable = call.id and all(call.id != earlier.id for earlier in self._calls)
            call_id = call.id if usable else _new_call_id()
            self._calls.append(ToolCall(call.name, call.arguments, call_id))
            return CallDelta(index, call_id, call.name, call.arguments)
        sent = self._calls[index]
        name, arguments = _growth(sent.name, call.name), _growth(sent.arguments, call.arguments)
        self._calls[index] = ToolCall(sent.name + name, sent.arguments + arguments, sent.id)
        return CallDelta(index, "", name, arguments)


def _growth(sent: str, now: str) -> str:
    """What has been added. Text that is sent cannot be taken back, so a retreat adds nothing."""
    return now[len(sent) :] if now.startswith(sent) else ""


def _new_call_id() -> str:
    """Nine letters and digits, because Mistral's templates refuse any other id."""
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(9))

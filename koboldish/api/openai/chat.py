"""/v1/chat/completions."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec
from aiohttp import web

from koboldish.api.jobs import WrittenReply
from koboldish.api.openai.answers import Answer, FinishReason, Names, answer, finish_reason
from koboldish.api.openai.chat_body import ChatBody, to_conversation
from koboldish.api.reports import ChosenLogprob, report_logprobs
from koboldish.api.routing import Access, Routes
from koboldish.api.state import RUNTIME
from koboldish.api.streams import EVENT_STREAM
from koboldish.api.translate import to_request
from koboldish.chat.reply import CallDelta, Delta
from koboldish.chat.turn import Turn, prepare_turn
from koboldish.engine.events import Ending, Text
from koboldish.engine.request import Request
from koboldish.llama.model import Model
from koboldish.llama.token import SampledToken
from koboldish.runtime import Runtime

routes = Routes("OpenAI")

_NAMES = Names("chatcmpl", "chat.completion", "chat.completion.chunk")


class FunctionOut(msgspec.Struct, omit_defaults=True):
    arguments: str
    name: str = ""


class CallOut(msgspec.Struct, omit_defaults=True):
    function: FunctionOut
    index: int | None = None
    id: str = ""
    type: str = ""


class MessageOut(msgspec.Struct, omit_defaults=True):
    """A whole message, or what a chunk adds to it."""

    role: str = ""
    content: str | msgspec.UnsetType | None = msgspec.UNSET
    reasoning_content: str = ""
    tool_calls: list[CallOut] | None = None


class ChatLogprobs(msgspec.Struct):
    content: list[ChosenLogprob]


class ChatChoice(msgspec.Struct):
    index: int
    message: MessageOut
    logprobs: ChatLogprobs | None
    finish_reason: FinishReason


class ChunkChoice(msgspec.Struct):
    index: int
    delta: MessageOut
    logprobs: ChatLogprobs | None = None
    finish_reason: FinishReason | None = None


@routes.post(
    "/v1/chat/completions",
    Access.PASSWORD,
    aliases=["/chat/completions"],
    produces=["application/json", EVENT_STREAM],
)
async def chat(request: web.Request, body: ChatBody) -> Answer[ChatChoice] | web.StreamResponse:
    """Write the next message of a chat, through the model's template.

    A chat that outgrows the context loses its oldest turns; `usage.dropped_messages` counts them.
    """
    runtime = request.app[RUNTIME]
    model = runtime.engine.model
    turn = await asyncio.to_thread(_prepare, runtime, body, await to_request(runtime, body, ""))
    return await answer(
        request,
        body,
        [turn.request],
        _NAMES,
        lambda index: _Writer(model, index, turn),
        turn.dropped_messages,
    )


def _prepare(runtime: Runtime, body: ChatBody, job: Request) -> Turn:
    engine = runtime.engine
    rivals = body.top_logprobs if body.logprobs is True or body.top_logprobs else None
    sampling = replace(
        job.sampling,
        logprobs=job.sampling.logprobs if rivals is None else rivals,
        raw_logprobs=body.raw_logprobs,
    )
    conversation = to_conversation(body, engine.reply_limit(job.max_tokens, job.max_context))
    return prepare_turn(engine, runtime.chat, conversation, replace(job, sampling=sampling))


class _Writer:
    def __init__(self, model: Model, index: int, turn: Turn) -> None:
        self._model = model
        self._index = index
        self._reader = turn.prompt.reader()
        self._wants_logprobs = turn.request.sampling.logprobs is not None

    def start(self) -> list[ChunkChoice]:
        return [ChunkChoice(self._index, MessageOut(role="assistant", content=""))]

    def feed(self, event: Text) -> Iterator[ChunkChoice]:
        delta = self._reader.feed(event)
        logprobs = self._logprobs(event.tokens) if event.tokens else None
        if delta or logprobs:
            yield ChunkChoice(self._index, _chunk(delta), logprobs)

    def finish(self, ending: Ending) -> Iterator[ChunkChoice]:
        if delta := self._reader.finish():
            yield ChunkChoice(self._index, _chunk(delta))
        yield ChunkChoice(self._index, MessageOut(), None, self._reason(ending))

    def whole(self, reply: WrittenReply) -> ChatChoice:
        self._reader.add(Text(self._index, reply.text, tuple(reply.tokens)))
        self._reader.finish()
        message = self._reader.message
        calls = [
            CallOut(FunctionOut(call.arguments, call.name), id=call.id, type="function")
            for call in message.tool_calls
        ]
        content = None if calls and not message.content else message.content
        out = MessageOut("assistant", content, message.reasoning, calls or None)
        return ChatChoice(
            self._index, out, self._logprobs(reply.tokens), self._reason(reply.ending)
        )

    def _reason(self, ending: Ending | None) -> FinishReason:
        reason = finish_reason(ending)
        return "tool_calls" if reason == "stop" and self._reader.message.tool_calls else reason

    def _logprobs(self, tokens: Sequence[SampledToken]) -> ChatLogprobs | None:
        if not self._wants_logprobs:
            return None
        return ChatLogprobs(report_logprobs(self._model, tokens).content)


def _chunk(delta: Delta) -> MessageOut:
    return MessageOut(
        content=delta.content or msgspec.UNSET,
        reasoning_content=delta.reasoning,
        tool_calls=list(map(_call_chunk, delta.tool_calls)) or None,
    )


def _call_chunk(call: CallDelta) -> CallOut:
    kind = "function" if call.id else ""
    return CallOut(FunctionOut(call.arguments, call.name), call.index, call.id, kind)

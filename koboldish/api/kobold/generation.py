"""Generating, and looking in on or stopping a generation."""

import math
from dataclasses import replace
from typing import Annotated, Any, Literal

import msgspec
from aiohttp import web

from koboldish.api.bodies import LenientBody
from koboldish.api.fields import GenerationFields, Genkey, Integer, doc
from koboldish.api.jobs import Client, TrackedJob, WrittenReply
from koboldish.api.reports import Logprobs, UsageReport, report_logprobs, report_usage
from koboldish.api.routing import Access, Routes
from koboldish.api.state import JOBS, RUNTIME, generate
from koboldish.api.streams import EVENT_STREAM, event_stream
from koboldish.api.translate import DEFAULT_LOGPROBS, to_request
from koboldish.engine.events import Ending, Finished, Text
from koboldish.engine.request import Request

routes = Routes("Generating")

LOGPROB_FLOOR = math.log(0.0001)

FinishReason = Literal["stop", "length"]


class GenerateBody(GenerationFields, kw_only=True):
    prompt: Annotated[str, doc("The text to continue. If too long, it loses its front.")] = ""


class LegacyBody(GenerationFields, kw_only=True):
    text: Annotated[str, doc("The text to continue.")] = ""
    max: Annotated[Integer, doc("Tokens to write at most.")] = 100


class GenkeyBody(LenientBody, kw_only=True):
    genkey: Annotated[Genkey | int, doc("As given with the generation, if one was.")] = ""


class Result(msgspec.Struct):
    text: str
    finish_reason: Annotated[FinishReason, doc('"stop" only when the model ended the reply.')]
    logprobs: Logprobs | None
    tool_calls: list[Any]
    prompt_tokens: int
    completion_tokens: int
    usage: UsageReport


class GenerateReply(msgspec.Struct):
    results: list[Result]


class AbortReply(msgspec.Struct):
    success: Literal["true", "false"]
    done: Annotated[Literal["true", "false"], doc('"false" also if the job had not yet begun.')]


@routes.post("/api/v1/generate", Access.PASSWORD)
async def generate_whole(request: web.Request, body: GenerateBody) -> GenerateReply:
    """Continue a text."""
    engine_request = await _to_request(request, body, body.prompt)
    async with generate(request, engine_request, body.genkey) as generation:
        (reply,) = await generation.finish()
    result = Result(
        text=reply.text,
        finish_reason=_finish_reason(reply.ending),
        logprobs=_logprobs(request, reply) if body.logprobs else None,
        tool_calls=[],
        prompt_tokens=reply.usage.prompt_tokens,
        completion_tokens=reply.usage.completion_tokens,
        usage=report_usage(reply.usage),
    )
    return GenerateReply([result])


@routes.post("/api/extra/generate/stream", Access.PASSWORD, produces=[EVENT_STREAM])
async def generate_stream(request: web.Request, body: GenerateBody) -> web.StreamResponse:
    """Continue a text, as a stream of events.

    Each event holds a `token`. The last holds an empty one, the `finish_reason` and the `usage`.
    """
    engine_request = await _to_request(request, body, body.prompt)
    async with (
        generate(request, engine_request, body.genkey) as generation,
        event_stream(request, "message") as stream,
    ):
        async for event in generation:
            if isinstance(event, Text) and event.text:
                await stream.send({"token": event.text, "finish_reason": None})
            elif isinstance(event, Finished):
                reason, usage = _finish_reason(event.ending), report_usage(event.usage)
                await stream.send({"token": "", "finish_reason": reason, "usage": usage})
    return stream.response


@routes.post("/request", Access.PASSWORD)
async def generate_legacy(request: web.Request, body: LegacyBody) -> dict[str, Any]:
    """Continue a text, for the oldest clients.

    The reply is `{"data": {"seqs": [text]}}`.
    """
    if body.max_length < 0:
        body.max_length = body.max
    engine_request = await _to_request(request, body, body.text)
    async with generate(request, engine_request, body.genkey) as generation:
        (reply,) = await generation.finish()
    return {"data": {"seqs": [reply.text]}}


@routes.post("/api/extra/generate/check", Access.PASSWORD)
@routes.get("/api/extra/generate/check", Access.PASSWORD)
async def check(request: web.Request, body: GenkeyBody) -> dict[str, Any]:
    """The text of your generation so far.

    The reply is `{"results": [{"text": text}]}`.
    """
    generation = _own_generation(request, body)
    return {"results": [{"text": generation.replies[0].text if generation else ""}]}


@routes.post("/api/extra/last_logprobs", Access.PASSWORD)
@routes.get("/api/extra/last_logprobs", Access.PASSWORD)
async def last_logprobs(request: web.Request, body: GenkeyBody) -> dict[str, Logprobs | None]:
    """The token probabilities of your generation so far, under `logprobs`."""
    generation = _own_generation(request, body)
    if not (generation and generation.replies[0].tokens):
        return {"logprobs": None}
    if generation.model != request.app[RUNTIME].model.path:
        return {"logprobs": None}  # its ids mean other words in this model
    return {"logprobs": _logprobs(request, generation.replies[0])}


@routes.post("/api/extra/abort", Access.PASSWORD)
async def abort(request: web.Request, body: GenkeyBody) -> AbortReply:
    """Stop your generation. It returns what it has written.

    With no `genkey`, this stops a job only if it is the only one without a key from your
    address and User-Agent.
    """
    generation = request.app[JOBS].abort(Client.of(request), str(body.genkey))
    if generation is None:
        return AbortReply("false", "false")
    return AbortReply("true", "true" if generation.started else "false")


async def _to_request(request: web.Request, fields: GenerationFields, prompt: str) -> Request:
    translated = await to_request(request.app[RUNTIME], fields, prompt)
    # A client may ask for last_logprobs afterwards, without having said so first.
    rivals = translated.sampling.logprobs or DEFAULT_LOGPROBS
    return replace(translated, sampling=replace(translated.sampling, logprobs=rivals))


def _logprobs(request: web.Request, reply: WrittenReply) -> Logprobs:
    return report_logprobs(request.app[RUNTIME].model, reply.tokens, floor=LOGPROB_FLOOR)


def _finish_reason(ending: Ending | None) -> FinishReason:
    return "stop" if ending is Ending.END_TOKEN else "length"


def _own_generation(request: web.Request, body: GenkeyBody) -> TrackedJob | None:
    return request.app[JOBS].find(Client.of(request), str(body.genkey))

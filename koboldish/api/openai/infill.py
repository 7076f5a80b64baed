"""llama-server's /infill, which editor plug-ins use."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal

import msgspec
from aiohttp import web

from koboldish.api.fields import GenerationFields, Integer, doc
from koboldish.api.routing import Access, Routes
from koboldish.api.state import RUNTIME, generate
from koboldish.api.streams import EVENT_STREAM, event_stream
from koboldish.api.translate import to_request
from koboldish.chat.infill import RelatedFile, infill_prompt
from koboldish.chat.turn import prompt_space
from koboldish.engine.events import Ending, Finished, Text
from koboldish.engine.request import Request
from koboldish.runtime import Runtime

routes = Routes("llama-server")

StopType = Literal["eos", "word", "limit"]
_STOP_TYPES: dict[Ending, StopType] = {Ending.END_TOKEN: "eos", Ending.STOP_STRING: "word"}


class InfillBody(GenerationFields, kw_only=True):
    input_prefix: Annotated[str, doc("The text before the gap.")] = ""
    input_suffix: Annotated[str, doc("The text after the gap.")] = ""
    input_extra: Annotated[tuple[RelatedFile, ...], doc("Other files, for context.")] = ()
    prompt: Annotated[str, doc("Goes after input_prefix.")] = ""
    n_predict: Annotated[Integer, doc("Tokens to write at most. 0: only read the prompt.")] = -1
    stream: Annotated[bool, doc("Reply in server-sent events.")] = False


class Timings(msgspec.Struct):
    cache_n: int
    prompt_n: int
    prompt_ms: float
    prompt_per_second: float
    predicted_n: int
    predicted_ms: float
    predicted_per_second: float


class InfillChunk(msgspec.Struct):
    content: str
    stop: bool


class InfillReply(InfillChunk):
    stop_type: StopType
    stopping_word: str
    tokens_evaluated: int
    tokens_cached: int
    tokens_predicted: int
    timings: Timings


@routes.post("/infill", Access.PASSWORD, produces=["application/json", EVENT_STREAM])
async def infill(request: web.Request, body: InfillBody) -> InfillReply | web.StreamResponse:
    """Write what belongs between two texts."""
    runtime = request.app[RUNTIME]
    job = await to_request(runtime, body, body.input_prefix + body.prompt)
    if body.n_predict >= 0:
        job = replace(job, max_tokens=body.n_predict)
    job = await asyncio.to_thread(with_gap, runtime, job, body.input_suffix, body.input_extra)
    async with generate(request, job, body.genkey) as generation:
        if not body.stream:
            [end] = [event async for event in generation if isinstance(event, Finished)]
            return _last_reply(generation.replies[0].text, end)
        async with event_stream(request) as stream:
            async for event in generation:
                if isinstance(event, Text) and event.text:
                    await stream.send(InfillChunk(event.text, stop=False))
                elif isinstance(event, Finished):
                    await stream.send(_last_reply("", event))
        return stream.response


def with_gap(
    runtime: Runtime, job: Request, suffix: str, related: Sequence[RelatedFile] = ()
) -> Request:
    """`job`, writing what goes between its prompt and `suffix`."""
    engine = runtime.engine
    prompt = infill_prompt(
        engine.model,
        job.prompt,
        suffix,
        room=prompt_space(engine, job) - engine.reply_limit(job.max_tokens, job.max_context),
        suffix_first=runtime.settings.spminfill,
        related=related,
    )
    return replace(job, prompt=prompt, verbatim=False)


def _last_reply(content: str, end: Finished) -> InfillReply:
    usage = end.usage
    return InfillReply(
        content=content,
        stop=True,
        stop_type=_STOP_TYPES.get(end.ending, "limit"),
        stopping_word=end.stop_string or "",
        tokens_evaluated=usage.prompt_tokens,
        tokens_cached=usage.cached_tokens,
        tokens_predicted=usage.completion_tokens,
        timings=Timings(
            cache_n=usage.cached_tokens,
            prompt_n=usage.read_tokens,
            prompt_ms=usage.read_seconds * 1000,
            prompt_per_second=usage.read_speed,
            predicted_n=usage.completion_tokens,
            predicted_ms=usage.write_seconds * 1000,
            predicted_per_second=usage.write_speed,
        ),
    )

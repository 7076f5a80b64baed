"""Reading ahead, and looking at or emptying the cache. KoboldCpp has none of these."""

import asyncio
from dataclasses import asdict, replace
from typing import Annotated, Any

import msgspec
from aiohttp import web

from koboldish.api.fields import doc
from koboldish.api.kobold.generation import GenerateBody
from koboldish.api.reports import UsageReport, report_usage
from koboldish.api.routing import Access, Routes
from koboldish.api.state import RUNTIME, generate
from koboldish.api.translate import to_request
from koboldish.engine.cache.disk import clear_folder
from koboldish.engine.order import context_limit
from koboldish.lifecycle.keeper import Status

routes = Routes("Cache")


class PrefillReply(msgspec.Struct):
    done: Annotated[bool, doc("False if it gave way before the end. What it read is kept.")]
    usage: UsageReport


@routes.post("/api/extra/prefill", Access.PASSWORD)
async def prefill(request: web.Request, body: GenerateBody) -> PrefillReply:
    """Read a prompt ahead, without writing.

    It gives way to any real request, and stays out of the disk cache. Send the `memory`,
    `max_length` and `max_context_length` of the request to come, so that both are cut alike.
    """
    runtime = request.app[RUNTIME]
    coming = await to_request(runtime, body, body.prompt)
    context = context_limit(runtime.engine.options, coming.max_context)
    room = context - runtime.engine.reply_limit(coming.max_tokens, coming.max_context)
    draft = replace(coming, max_tokens=0, max_context=room, read_ahead=True)
    async with generate(request, draft) as generation:
        done, usage = await generation.read_or_give_way()
    return PrefillReply(done, report_usage(usage))


@routes.get("/api/extra/cache", Access.PASSWORD)
async def cache_status(request: web.Request) -> dict[str, Any]:
    """What the cache holds, and its budgets."""
    return asdict(request.app[RUNTIME].engine.cache_status())


@routes.post("/api/admin/clear_cache", Access.ADMIN)
async def clear_cache(request: web.Request) -> dict[str, bool]:
    """Forget all cached text, in memory and on disk."""
    runtime = request.app[RUNTIME]
    if runtime.status in (Status.READY, Status.LOADING):
        await runtime.engine.clear_cache()
    else:
        await asyncio.to_thread(clear_folder, runtime.folders.prompt_cache)
    return {"success": True}

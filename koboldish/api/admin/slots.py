"""KoboldCpp's saved states. The cache holds the cells already, so a slot need only name them.

Saving notes the last prompt and its reply. Loading reads them ahead: from the cache if they are
still there, and otherwise afresh.
"""

from dataclasses import dataclass, replace
from typing import Annotated

import msgspec
from aiohttp import web

from koboldish.api.bodies import LenientBody
from koboldish.api.fields import doc
from koboldish.api.routing import Access, Routes
from koboldish.api.state import JOBS, RUNTIME, generate
from koboldish.engine.request import Request

routes = Routes("Admin")

SLOT_COUNT = 5
_BYTES_A_TOKEN = 4


@dataclass(frozen=True)
class _Saved:
    request: Request
    tokens: int
    model: str


_SLOTS = web.AppKey("slots", dict[int, _Saved])


class SlotBody(LenientBody, kw_only=True):
    slot: Annotated[int, doc(f"From 0 to {SLOT_COUNT - 1}.")] = 0


class SlotSize(msgspec.Struct):
    tokens: int
    size: int


class SlotReply(msgspec.Struct):
    success: bool
    new_tokens: int = 0
    new_state_size: Annotated[int, doc("Of the tokens alone: their cells are in the cache.")] = 0


class SlotsReply(SlotReply):
    old_states: list[SlotSize] = []


def install(app: web.Application) -> None:
    app[_SLOTS] = {}


@routes.post("/api/admin/save_state", Access.ADMIN)
async def save_state(request: web.Request, body: SlotBody) -> SlotReply:
    """Note the last prompt and its reply in a slot."""
    latest = _latest(request)
    if latest is None or body.slot not in range(SLOT_COUNT):
        return SlotReply(False)
    request.app[_SLOTS][body.slot] = latest
    return SlotReply(True, latest.tokens, latest.tokens * _BYTES_A_TOKEN)


@routes.post("/api/admin/load_state", Access.ADMIN)
async def load_state(request: web.Request, body: SlotBody) -> SlotReply:
    """Bring a slot's text back into the context, if it was saved with this model."""
    saved = request.app[_SLOTS].get(body.slot)
    if saved is None or saved.model != _model(request):
        return SlotReply(False)
    async with generate(request, saved.request) as generation:
        done, usage = await generation.read_or_give_way()
    return SlotReply(done, usage.prompt_tokens, usage.prompt_tokens * _BYTES_A_TOKEN)


@routes.post("/api/admin/check_state", Access.ADMIN)
async def check_state(request: web.Request) -> SlotsReply:
    """What saving would note, and what each slot holds."""
    states = [_latest(request), *map(request.app[_SLOTS].get, range(SLOT_COUNT))]
    counts = [saved.tokens if saved else 0 for saved in states]
    latest, *old = (SlotSize(tokens, tokens * _BYTES_A_TOKEN) for tokens in counts)
    return SlotsReply(True, latest.tokens, latest.size, old)


@routes.post("/api/admin/clear_state", Access.ADMIN)
async def clear_state(request: web.Request) -> dict[str, bool]:
    """Empty every slot. The cache is left alone."""
    request.app[_SLOTS].clear()
    return {"success": True}


def _model(request: web.Request) -> str:
    description = request.app[RUNTIME].description
    return str(description.path) if description else ""


def _latest(request: web.Request) -> _Saved | None:
    jobs = request.app[JOBS]
    if jobs.last_order is None:
        return None
    (asked, model), reply = jobs.last_order, jobs.last_reply
    if isinstance(asked.prompt, str):
        prompt: str | list[int] = asked.prompt + reply.text
    else:
        prompt = [*asked.prompt, *(sampled.id for sampled in reply.tokens)]
    again = replace(asked, prompt=prompt, max_tokens=0, choices=1, read_ahead=True)
    return _Saved(again, reply.usage.prompt_tokens + reply.usage.completion_tokens, str(model))

"""What the page's model picker shows."""

import asyncio
from pathlib import Path

from aiohttp import web

from koboldish.api.admin.loading import as_refusal
from koboldish.api.routing import Access, Routes
from koboldish.api.state import RUNTIME
from koboldish.devices.choice import gpu_bytes
from koboldish.errors import DownloadError
from koboldish.llama.limits import memory_bytes
from koboldish.models.catalog import Catalog, Folder, Offer, Repository
from koboldish.models.machine import Machine

routes = Routes("Admin")


def _catalog(request: web.Request) -> Catalog:
    """Blocks."""
    runtime = request.app[RUNTIME]
    return Catalog(runtime.folders.models, Machine(memory_bytes(), gpu_bytes(runtime.settings)))


@routes.get("/api/admin/models", Access.ADMIN)
async def offer(request: web.Request) -> Offer:
    """The models on this machine, unfinished downloads, and suggestions that suit its memory."""
    history = request.app[RUNTIME].keeper.history
    return await asyncio.to_thread(
        lambda: _catalog(request).offer(Path(record.path) for record in history.read())
    )


@routes.get("/api/admin/models/folder", Access.ADMIN)
async def folder(request: web.Request) -> Folder:
    """The folders, GGUFs and configs in the folder `?path=`, or in the home folder."""
    return await asyncio.to_thread(lambda: _catalog(request).folder(request.query.get("path", "")))


@routes.get("/api/admin/models/repository", Access.ADMIN)
async def repository(request: web.Request) -> Repository:
    """Ask Hugging Face what the repository `?name=owner/repo[:quant]` offers."""
    name = request.query.get("name", "")
    try:
        return await asyncio.to_thread(lambda: _catalog(request).repository(name))
    except DownloadError as error:
        raise as_refusal(error) from None

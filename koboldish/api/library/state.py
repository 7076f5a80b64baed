"""The library's place in the application, and what its routes share."""

from collections.abc import Callable
from typing import Any

from aiohttp import typedefs, web

from koboldish.api.replies import HttpError
from koboldish.api.routing import Access, Handler, Routes
from koboldish.api.state import RUNTIME
from koboldish.stories.documents import Kind, NotFoundError
from koboldish.stories.library import Library
from koboldish.stories.studio import Studio

LIBRARY = web.AppKey("library", Library)
STUDIO = web.AppKey("studio", Studio)
FILENAME = "library.sqlite3"


class LibraryRoutes(Routes):
    def __init__(self) -> None:
        super().__init__("Library")

    def at(
        self, method: str, path: str, *, documented: bool = False, **details: Any
    ) -> Callable[[Handler], Handler]:
        """Most are the page's own business, and stay out of the OpenAPI document."""
        path = f"/api/library{path}"
        return self.add(method, path, Access.OWN_PAGE, documented=documented, **details)


def install(app: web.Application) -> None:
    app[LIBRARY] = Library(app[RUNTIME].folders.library / FILENAME)
    app[STUDIO] = Studio(app[LIBRARY])
    app.middlewares.append(_not_found)
    app.on_shutdown.append(_finish_replies)
    app.on_cleanup.append(_close)


def address(request: web.Request) -> tuple[Kind, str]:
    kind = request.match_info["kind"]
    if kind not in tuple(Kind):
        raise HttpError(404, f"The library holds {', '.join(Kind)}; there is no such kind.")
    return Kind(kind), request.match_info["id"]


@web.middleware
async def _not_found(request: web.Request, handler: typedefs.Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except NotFoundError as error:
        raise HttpError(404, str(error)) from error


async def _finish_replies(app: web.Application) -> None:
    await app[STUDIO].close()
    app[LIBRARY].dismiss_listeners()


async def _close(app: web.Application) -> None:
    await app[LIBRARY].close()

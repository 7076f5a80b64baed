"""A story and the model: replies, live events, the context view and reading ahead."""

from collections import deque
from functools import partial

from aiohttp import web

from koboldish.api.bodies import to_number
from koboldish.api.jobs import Client
from koboldish.api.library.samplers import story_fields
from koboldish.api.library.state import LIBRARY, STUDIO, LibraryRoutes
from koboldish.api.state import JOBS, RUNTIME
from koboldish.api.streams import event_stream
from koboldish.api.translate import to_request
from koboldish.stories.documents import Json, Story, new_id
from koboldish.stories.library import change_event
from koboldish.stories.orders import ContextOrder, ReplyOrder, node_tokens
from koboldish.stories.stage import Stage

routes = LibraryRoutes()


async def _stage(request: web.Request) -> Stage:
    app, id = request.app, request.match_info["id"]
    story = await app[LIBRARY].run(lambda store: store.fields(Story, id))
    engine = app[RUNTIME].engine
    return Stage(
        engine=engine,
        templates=app[RUNTIME].chat,
        request=await to_request(app[RUNTIME], story_fields(story), ""),
        # A key of its own keeps another client's keyless abort from stopping it.
        generate=partial(app[JOBS].run, engine, client=Client.of(request), genkey=new_id()),
    )


@routes.at("POST", "/stories/{id}/replies")
async def reply(request: web.Request, body: ReplyOrder) -> Json:
    await request.app[STUDIO].write(request.match_info["id"], body, await _stage(request))
    return {}


@routes.at("POST", "/stories/{id}/stop")
async def stop(request: web.Request) -> Json:
    request.app[STUDIO].stop(request.match_info["id"])
    return {}


@routes.at("POST", "/stories/{id}/context")
async def context(request: web.Request, body: ContextOrder) -> Json:
    return await request.app[STUDIO].context(request.match_info["id"], body, await _stage(request))


@routes.at("GET", "/stories/{id}/nodes/{node}/tokens")
async def tokens(request: web.Request) -> Json:
    id, node = request.match_info["id"], request.match_info["node"]
    return {"tokens": await request.app[LIBRARY].run(lambda s: node_tokens(s.tree(id), node))}


@routes.at("GET", "/stories/{id}/events")
async def events(request: web.Request) -> web.StreamResponse:
    library, id = request.app[LIBRARY], request.match_info["id"]
    since = int(min(max(to_number(request.query.get("since")) or 0, 0), 2**53))
    # Listen first: an event may then be heard twice, which is harmless, but never missed.
    with library.listen(id) as listener:
        backlog = deque(request.app[STUDIO].under_way(id))
        backlog.appendleft(await library.run(lambda store: change_event(store, id, since)))
        async with event_stream(request) as stream:
            while backlog:  # emptied, or each open page would keep a copy of its story here
                await stream.send(backlog.popleft())
            while news := await listener.get():
                await stream.send(news)
    return stream.response

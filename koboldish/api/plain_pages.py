"""The API's own pages, which need no script and fetch nothing."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aiohttp import web

if TYPE_CHECKING:
    import jinja2

HTML = "text/html"
_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; "
    "frame-ancestors 'none'; base-uri 'none'"
)


def plain_page(template: str, **values: Any) -> web.Response:
    text = _environment().get_template(template).render(values)
    return web.Response(
        body=text.encode(errors="replace"),  # a form can smuggle in half a surrogate pair
        content_type=HTML,
        charset="utf-8",
        headers={"Content-Security-Policy": _POLICY},
    )


@cache
def _environment() -> "jinja2.Environment":
    import jinja2

    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)

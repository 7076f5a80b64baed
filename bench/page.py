"""Opening a very long chat and a novel in the web client, typing in them, and sending."""

import json
import shutil
import statistics
import time
from argparse import Namespace
from typing import TYPE_CHECKING

from bench.prose import Prose
from bench.report import Table
from bench.servers import koboldish

if TYPE_CHECKING:
    from playwright.sync_api import Page

_TYPED = "The ferryman looked up from the ledger."
_TRIES = 5
# From each key going down until the frame that shows it has been drawn.
_TIME_KEYS = """() => {
    const delays = [];
    addEventListener("keydown", ({ timeStamp }) => requestAnimationFrame(
        () => setTimeout(() => delays.push(performance.now() - timeStamp))));
    return delays;
}"""


def _files(prose: Prose) -> dict[str, str]:
    speakers = [{"name": "Wren", "is_user": True}, {"name": "Ada", "is_user": False}]
    messages = [speakers[index % 2] | {"mes": prose.take(300)} for index in range(5000)]
    return {
        "chat of 5,000 messages": "\n".join(map(json.dumps, [{"chat_metadata": {}}, *messages])),
        "story of 600,000 characters": "\n\n".join(prose.take(560) for _ in range(1000)),
    }


def _open(page: "Page", address: str) -> float:
    page.goto("about:blank")
    started = time.perf_counter()
    page.goto(address)
    page.locator("#view textarea").wait_for()
    return 1000 * (time.perf_counter() - started)


def _type(page: "Page") -> list[float]:
    recorded = page.evaluate_handle(_TIME_KEYS)
    page.keyboard.type(_TYPED, delay=100)
    delays: list[float] = recorded.json_value()
    return delays


def _tokens_left_unread(page: "Page", story_address: str) -> int:
    """Of a full context, once it has been read, a sentence is typed, and two seconds pass."""
    page.locator(".reading").wait_for(state="hidden", timeout=0)
    _type(page)
    page.wait_for_timeout(2000)
    page.keyboard.press("Control+Enter")
    while not (usage := page.request.post(f"{story_address}/context").json()["last"]):
        page.wait_for_timeout(500)
    return int(usage["read_tokens"])


def run(arguments: Namespace) -> None:
    from playwright.sync_api import sync_playwright

    table = Table(
        "The web client. Keys are timed while the model reads the full context",
        "",
        f"ms to open, median of {_TRIES}",
        "ms from key to frame, median",
        "worst",
        "tokens left to read 2 s after typing",
    )
    with koboldish(arguments.model) as server, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page()
        brief = {"op": "set", "field": "sampling", "value": {"max_length": 16}}
        edit = {"id": "brief", "ops": [brief]}
        for name, text in _files(Prose(book=arguments.text)).items():
            imported = page.request.post(f"{server.url}/api/library/import", data=text.encode())
            path = f"stories/{imported.json()['documents'][0]['id']}"
            page.request.post(f"{server.url}/api/library/{path}/edits", data=edit)
            opening = statistics.median(
                _open(page, f"{server.url}/#/{path}") for _ in range(_TRIES)
            )
            page.wait_for_timeout(2000)  # by then the page has asked for the story to be read
            delays = _type(page)
            unread = _tokens_left_unread(page, f"{server.url}/api/library/{path}")
            table.row(name, opening, float(statistics.median(delays)), float(max(delays)), unread)
        browser.close()

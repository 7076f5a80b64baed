"""Opening a very long chat and a novel in the web client, and typing in them."""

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


def run(arguments: Namespace) -> None:
    from playwright.sync_api import sync_playwright

    columns = ("", f"open, median of {_TRIES}", "key to frame, median", "key to frame, worst")
    table = Table("Milliseconds in the web client", *columns)
    with koboldish(arguments.model) as server, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page()
        for name, text in _files(Prose(book=arguments.text)).items():
            imported = page.request.post(f"{server.url}/api/library/import", data=text.encode())
            address = f"{server.url}/#/stories/{imported.json()['documents'][0]['id']}"
            opening = statistics.median(_open(page, address) for _ in range(_TRIES))
            recorded = page.evaluate_handle(_TIME_KEYS)
            page.keyboard.type(_TYPED, delay=100)
            delays = recorded.json_value()
            table.row(name, opening, float(statistics.median(delays)), float(max(delays)))
        browser.close()

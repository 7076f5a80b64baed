"""--cli and --prompt: the same engine and defaults as the server, on standard input and output."""

import asyncio
import io
import os
import re
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

from koboldish.chat.conversation import Conversation, Message
from koboldish.chat.reply import Delta
from koboldish.console import allow_full_wakeup_socket
from koboldish.engine.events import Ending, Text
from koboldish.errors import InvalidInputError
from koboldish.generation.fields import GenerationFields
from koboldish.generation.generator import Generator
from koboldish.generation.jobs import TERMINAL
from koboldish.runtime import Runtime

_HELP = "Type a message. /retry rewrites the last reply, /clear starts over, /exit leaves."
# A model must not move the cursor or retitle the window.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


async def print_completion(runtime: Runtime, prompt: str) -> None:
    _tolerate_any_text()
    try:
        fields = runtime.generation.read_fields({}, GenerationFields)
        async with runtime.generation.run(fields, prompt, TERMINAL) as job:
            async for event in job:
                if isinstance(event, Text):
                    _show(event.text)
        _show("\n")
    except BrokenPipeError:  # as under `| head`; Python would complain again on its way out
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


async def chat_in_terminal(runtime: Runtime) -> None:
    """Ctrl-C stops a reply, or leaves if there is none. --prompt is the system message."""
    _tolerate_any_text()
    fields = runtime.generation.read_fields({}, GenerationFields)
    async with runtime.generation.open(fields, TERMINAL) as generator:
        await _converse(generator, runtime.settings.prompt)


async def _converse(generator: Generator, system: str) -> None:
    if sys.stdin.isatty():
        with suppress(ImportError):
            import_module("readline")  # gives input() editing and history
        _note(_HELP)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # asyncio's cannot interrupt input()
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    opening = [Message("system", system)] if system else []
    messages = opening
    while (line := _read_line()) not in (None, "/exit", "/quit"):
        if line == "/clear":
            messages = opening
        elif line == "/help" or (line == "/retry" and messages == opening):
            _note(_HELP)
        elif line:
            asked = messages[:-1] if line == "/retry" else [*messages, Message("user", line)]
            try:
                messages = [*asked, await _reply(generator, asked)]
            except InvalidInputError as error:
                _note(str(error))


async def _reply(generator: Generator, messages: list[Message]) -> Message:
    prompt = await generator.fit(Conversation(messages=tuple(messages)))
    reader = prompt.reader()

    def show(delta: Delta) -> None:
        # Thoughts go to standard error, so that a pipe gets the answer alone.
        _show(delta.reasoning, aside=True)
        if delta.content and delta.content == reader.message.content and reader.message.reasoning:
            _note("")
        _show(delta.content)

    async with generator.start(prompt) as job:
        with _on_interrupt(job.abort):
            async for event in job:
                if isinstance(event, Text):
                    show(reader.feed(event))
    show(reader.finish())
    _show("\n")
    if job.replies[0].ending is Ending.LENGTH:
        _note("(Cut off at the reply's limit, which --defaultgenamt sets.)")
    return reader.message


@contextmanager
def _on_interrupt(action: Callable[[], None]) -> Iterator[None]:
    loop = asyncio.get_running_loop()
    allow_full_wakeup_socket()
    previous = signal.signal(signal.SIGINT, lambda *_: loop.call_soon_threadsafe(action))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def _read_line() -> str | None:
    try:
        return input("\n> " if sys.stdin.isatty() else "").strip()
    except (EOFError, KeyboardInterrupt):
        return None


def _tolerate_any_text() -> None:
    """A redirected stream on Windows has a code page that lacks most of Unicode."""
    for stream in sys.stdin, sys.stdout:
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            encoding = "utf-8-sig" if stream is sys.stdin else "utf-8"
            stream.reconfigure(encoding=encoding, errors="replace")


def _show(text: str, *, aside: bool = False) -> None:
    stream = sys.stderr if aside else sys.stdout
    stream.write(_CONTROL_CHARACTER.sub("", text) if stream.isatty() else text)
    stream.flush()


def _note(text: str) -> None:
    _show(f"{text}\n", aside=True)

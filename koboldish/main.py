"""The program: reads the settings, opens the port, loads the model, and serves until stopped."""

import asyncio
import logging
import shutil
import signal
import sys
import threading
import webbrowser
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from koboldish.errors import InvalidInputError, KoboldishError
from koboldish.llama.binding import show_log
from koboldish.log import start_log
from koboldish.runtime import Runtime, Status
from koboldish.settings.command_line import read_settings
from koboldish.settings.config import write_config
from koboldish.settings.declared import Settings

log = logging.getLogger(__name__)

# Closing the terminal sends SIGHUP, or SIGBREAK on Windows.
_STOP_SIGNALS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")]


def main(arguments: Sequence[str] | None = None) -> int:
    start_log(Settings())
    try:
        settings, warning = read_settings(sys.argv[1:] if arguments is None else arguments)
        start_log(settings)
        if warning:
            log.warning("%s", warning)
        _run(settings)
    except KoboldishError as error:
        log.error("%s", error)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


def _run(settings: Settings) -> None:
    if settings.exportconfig:
        log.info("Wrote %s", write_config(settings, Path(settings.exportconfig)))
        return
    runtime = Runtime(settings)
    if settings.clearcache:
        _clear_disk_cache(runtime.folders.prompt_cache)
    if not (settings.model or settings.nomodel):
        if settings.clearcache:
            return
        raise InvalidInputError("Name a model: --model FILE.gguf, or --model starter to try one.")
    show_log(settings.debugmode > 0)
    try:
        if settings.cli or settings.prompt:
            _run_in_terminal(runtime)
        else:
            asyncio.run(_serve(runtime))
    finally:
        runtime.close()  # only now: asyncio.run has waited for the threads that use the model


def _clear_disk_cache(folder: Path) -> None:
    try:
        with suppress(FileNotFoundError):
            shutil.rmtree(folder)
    except OSError as error:
        raise KoboldishError(f"Cannot delete {folder}: {error}. Stop what uses it.") from None
    log.info("Cleared the disk cache in %s", folder)


def _run_in_terminal(runtime: Runtime) -> None:
    from koboldish.terminal import chat_in_terminal, print_completion

    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    if runtime.status is Status.LOADING:
        runtime.load()
    if runtime.settings.cli:
        asyncio.run(chat_in_terminal(runtime))
    else:
        asyncio.run(print_completion(runtime, runtime.settings.prompt))


async def _serve(runtime: Runtime) -> None:
    from koboldish.api.app import create_app
    from koboldish.api.listen import listen

    stopping = _stop_on_signals(runtime)
    async with listen(create_app(runtime), runtime.settings) as url:
        log.info("Listening at %s", url)
        if runtime.settings.launch:
            _open_browser(url)
        if runtime.status is Status.LOADING:
            try:
                await asyncio.to_thread(runtime.load)
            except KoboldishError:
                if not stopping.is_set():
                    raise
        if not stopping.is_set():
            log.info("Ready. Open %s, or give that address to your client. Ctrl-C stops.", url)
        await stopping.wait()
        log.info("Stopping.")


def _stop_on_signals(runtime: Runtime) -> asyncio.Event:
    stopping = asyncio.Event()
    loop = asyncio.get_running_loop()

    def stop(*_: object) -> None:
        # Whoever presses Ctrl-C again will not wait for the cache to be written.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        if not loop.is_closed():
            loop.call_soon_threadsafe(stopping.set)
        runtime.cancel_load()

    for number in _STOP_SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN or number.name != "SIGHUP":  # nohup
            try:
                loop.add_signal_handler(number, stop)
            except NotImplementedError:  # Windows
                signal.signal(number, stop)
    return stopping


def _open_browser(url: str) -> None:
    def open_it() -> None:
        if not webbrowser.open(url):
            log.warning("No browser was found. Open %s yourself.", url)

    threading.Thread(target=open_it, daemon=True).start()  # some browsers never return

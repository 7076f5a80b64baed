"""Opens the port, then loads the model, and serves until stopped."""

import asyncio
import logging
import signal
from contextlib import closing, nullcontext

from koboldish.api.app import create_app
from koboldish.api.listen import listen
from koboldish.api.ports import PortInUseError
from koboldish.console import allow_full_wakeup_socket, finishing_before_close
from koboldish.errors import KoboldishError
from koboldish.folders import Folders
from koboldish.heap import limit_hoarding
from koboldish.lifecycle.manager import ChangeCancelledError
from koboldish.runtime import Runtime
from koboldish.startup.browser import open_browser
from koboldish.startup.instances import PortClaim, ask_to_stop, hand_over_model
from koboldish.startup.launch import Launch

log = logging.getLogger(__name__)

# Closing a terminal sends SIGHUP. SIGBREAK is Windows' Ctrl-Break.
_STOP_SIGNALS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")]
_SECONDS_TO_TAKE_OVER = 120  # the other server writes its cache first


def serve(launch: Launch) -> None:
    limit_hoarding()
    settings = launch.settings
    with PortClaim(Folders(settings.datadir).running, settings.port) as claim:
        if settings.singleinstance and (other := claim.other_server()):
            ask_to_stop(other, settings)
            claim.take(_SECONDS_TO_TAKE_OVER)
        try:
            with finishing_before_close(_ask_to_stop), closing(Runtime(settings)) as runtime:
                asyncio.run(_serve(runtime, launch, claim))
        except PortInUseError:
            if not (other := claim.other_server()):
                raise
            _join(other, launch)


def _ask_to_stop() -> None:
    signal.raise_signal(signal.SIGTERM)


def _join(url: str, launch: Launch) -> None:
    settings = launch.settings
    if not settings.launch:
        raise KoboldishError(
            f"koboldish is already running at {url}. Use that one, or choose another --port."
        )
    if settings.model and not launch.resumes:
        hand_over_model(url, settings)
    log.info("koboldish is already running. Opening %s", url)
    open_browser(url, wait=True)


async def _serve(runtime: Runtime, launch: Launch, claim: PortClaim) -> None:
    _stop_on_signals(runtime)
    runtime.models.error = launch.notice
    async with listen(create_app(runtime), runtime.settings) as url:
        claim.announce(url)
        log.info("Listening at %s", url)
        if runtime.settings.launch:
            open_browser(url)
        if launch.notice:
            log.warning("%s", launch.notice)
        starting = asyncio.create_task(_load_first_model(runtime, launch, url))
        await runtime.stopping.wait()
        runtime.models.cancel()
        if starting.done():
            starting.result()
        starting.cancel()
        log.info("Stopping.")


async def _load_first_model(runtime: Runtime, launch: Launch, url: str) -> None:
    try:
        with runtime.models.history.attempt() if launch.resumes else nullcontext():
            await asyncio.wrap_future(runtime.models.begin_first_load())
    except ChangeCancelledError:
        pass
    except KoboldishError as error:
        # A script that named its model wants to know. A person can choose another on the page.
        if not (launch.resumes or launch.settings.launch):
            runtime.stopping.set()
            raise
        log.error("%s", error)
    if runtime.models.description:
        log.info("Ready. Open %s, or give that address to your client. Ctrl-C stops.", url)
    else:
        log.info("Ready for a model. Choose one at %s. Ctrl-C stops.", url)


def _stop_on_signals(runtime: Runtime) -> None:
    loop = asyncio.get_running_loop()

    def stop(*_: object) -> None:
        # Whoever presses Ctrl-C again will not wait for the cache to be written.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        if not loop.is_closed():
            loop.call_soon_threadsafe(runtime.stopping.set)

    for number in _STOP_SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN or number.name != "SIGHUP":  # nohup
            try:
                loop.add_signal_handler(number, stop)
            except NotImplementedError:  # Windows
                signal.signal(number, stop)
                allow_full_wakeup_socket()

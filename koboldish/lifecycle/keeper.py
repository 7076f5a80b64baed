"""The one owner of which model is loaded. Any thread may call it.

A change first prepares its files while the old model goes on serving. Then it waits for its turn:
only the holder of the turn opens or closes a model, so two are never in memory together.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum

from koboldish.errors import BusyError, KoboldishError
from koboldish.folders import Folders
from koboldish.heap import return_memory
from koboldish.lifecycle.files import ModelFiles, prepare_files
from koboldish.lifecycle.history import History
from koboldish.lifecycle.served import Description, Served
from koboldish.models.progress import OnProgress, Progress
from koboldish.settings.declared import Settings

log = logging.getLogger(__name__)


class Status(StrEnum):
    NONE = "none"
    LOADING = "loading"
    READY = "ready"
    ASLEEP = "asleep"
    FAILED = "failed"


class AsleepError(BusyError):
    """The model was unloaded for being idle. Wake it, and ask again."""


class ChangeCancelledError(BusyError):
    pass


@dataclass(eq=False)
class Change:
    settings: Settings
    progress: Progress
    cancelled: bool = False

    def advance(self, progress: Progress) -> bool:
        self.progress = progress
        return not self.cancelled


class Keeper:
    def __init__(self, settings: Settings, folders: Folders) -> None:
        self.settings = settings  # of the model that is served, or was last
        self.description: Description | None = None
        self.change: Change | None = None
        self.error = ""
        self.history = History(folders.history)
        self._folders = folders
        self._served: Served | None = None
        self._owes_model = False  # a model of `settings` should be there, awake or asleep
        self._state = threading.RLock()  # held only for moments
        self._turn = threading.Lock()
        self._waiting: list[object] = []  # for the turn, to replace the model

    @property
    def status(self) -> Status:
        with self._state:
            if self.description:
                return Status.READY if self._served else Status.ASLEEP
            if self.change or self._owes_model:
                return Status.LOADING
            return Status.FAILED if self.error else Status.NONE

    def current(self, *, enter: bool = False) -> Served:
        """With `enter`, it stays usable until its `leave` is called."""
        with self._state:
            if not self._served:
                raise self.absence()
            if enter:
                self._served.enter()
            return self._served

    def absence(self) -> BusyError:
        status = self.status
        if status is Status.ASLEEP:
            return AsleepError(self.error or "The model is waking up. Try again shortly.")
        if status is Status.LOADING:
            return BusyError("The model is still loading. Try again shortly; /health has progress.")
        advice = "Choose one on the page, or start koboldish with --model."
        return BusyError(self.error or f"No model is loaded. {advice}")

    def order(self, settings: Settings) -> Change:
        """Replaces any change under way. Pass the result to `carry_out`."""
        with self._state:
            self.cancel()
            self.change = Change(settings, Progress("checking", settings.model, 0, 0))
            self.error = ""
            return self.change

    def carry_out(self, change: Change) -> None:
        """Blocks. If it raises, the previous model is still there, or is back."""
        try:
            with self._reporting(change):
                files = prepare_files(change.settings, self._folders, change.advance)
            with self._replacing(), self._reporting(change):
                if not change.advance(Progress("loading", files.model.name, 0, 0)):
                    raise ChangeCancelledError
                self._close()
                self._open(change.settings, files, change.advance)
                self.history.record(change.settings, files.model)
        finally:
            with self._state:
                if self.change is change:
                    self.change = None

    def cancel(self) -> None:
        with self._state:
            if self.change:
                self.change.cancelled = True
                if self.change.progress.stage != "loading":
                    self.change = None  # a stalled download may take a while to notice

    def unload(self) -> None:
        """Blocks until the memory is free."""
        self.cancel()
        with self._replacing():
            self._owes_model, self.error = False, ""
            self._close()

    def adopt(self, served: Served) -> None:
        with self._state:
            self._served, self.description = served, served.description
            self.settings, self._owes_model = served.settings, True

    def sleep_if_idle(self, seconds: float) -> None:
        """Blocks."""
        with self._turn:
            with self._state:
                if not self._served or self._served.seconds_idle() < seconds:
                    return
                idle, self._served = self._served, None
            idle.close()
            del idle
            return_memory()
            log.info("Unloaded the idle model. The next request loads it again.")

    def wake(self) -> None:
        """Blocks. After a failure it sleeps on: what took its memory may give it back."""
        with self._turn:
            if self.status is Status.ASLEEP:
                self.error = self._reopen()

    @contextmanager
    def _replacing(self) -> Iterator[None]:
        """Holds the turn. If the block leaves no model where one is owed, the last comes back."""
        self._waiting.append(ticket := object())
        with self._turn:
            self._waiting.remove(ticket)
            try:
                yield
            finally:
                if self._owes_model and not self.description and (error := self._reopen()):
                    self._owes_model, self.error = False, self.error or error

    @contextmanager
    def _reporting(self, change: Change) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001 - logged, and raised again as the user's message
            if change.cancelled:
                raise ChangeCancelledError("The load was cancelled.") from None
            explained = _explained(error)
            self.error = str(explained)
            raise explained from None

    def _reopen(self) -> str:
        """Gives the reason if it fails. It gives way to whoever wants to replace the model."""

        def is_wanted(progress: Progress) -> bool:
            return not self._waiting

        try:
            if not self._waiting:
                files = prepare_files(self.settings, self._folders, is_wanted)
                self._open(self.settings, files, is_wanted)
        except Exception as error:  # noqa: BLE001 - logged, and shown by /health
            if not self._waiting:
                reason = str(_explained(error))
                log.error("%s", reason)
                return reason
        return ""

    def _open(self, settings: Settings, files: ModelFiles, on_progress: OnProgress) -> None:
        self.adopt(Served.open(settings, files, self._folders, on_progress))

    def _close(self) -> None:
        with self._state:
            old, self._served, self.description = self._served, None, None
        if old:
            old.close()
            del old
            return_memory()


def _explained(error: Exception) -> KoboldishError:
    if isinstance(error, KoboldishError):
        return error
    log.error("A load failed.", exc_info=error)
    return KoboldishError(f"Loading failed: {error!r}. Please report this with the log.")

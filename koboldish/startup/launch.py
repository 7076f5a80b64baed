"""What a launch asks for: its flags, the file that was dropped on it, or the last model."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from koboldish.errors import InvalidInputError
from koboldish.folders import Folders
from koboldish.lifecycle.choice import beside_config, reloadable, with_config, with_model
from koboldish.lifecycle.history import History, Record
from koboldish.log import start_log
from koboldish.models.resolve import local_path
from koboldish.settings.command_line import read_settings
from koboldish.settings.declared import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Launch:
    settings: Settings
    resumes: bool = False  # its model is the last one, and was not named
    notice: str = ""  # why the last one is not loaded


def read_launch(arguments: Sequence[str], *, by_mouse: bool) -> Launch:
    settings, warning = read_settings(arguments)
    start_log(settings)
    if warning:
        log.warning("%s", warning)
    settings = replace(beside_config(settings), launch=settings.launch or by_mouse)
    if settings.model or settings.nomodel or settings.exportconfig or settings.clearcache:
        return Launch(settings)

    history = History(Folders(settings.datadir).history)
    last = next(iter(history.read()), None)
    if last is None:
        return Launch(settings)
    if not local_path(last.path):
        return Launch(settings, notice=f"The last model, {last.path}, is gone. Choose another.")
    if history.last_attempt_died:
        notice = f"koboldish ended while loading {last.path}. Try it again, or choose another."
        return Launch(settings, notice=notice)
    resumed, _ = read_settings(arguments, **reloadable(_as_it_was(last)))
    config = settings.config or last.config
    return Launch(replace(resumed, launch=settings.launch, config=config), resumes=True)


def _as_it_was(last: Record) -> Settings:
    settings = Settings()
    if last.config:
        with suppress(InvalidInputError):  # the model does without a config that has gone
            settings = with_config(settings, last.config)
    return replace(with_model(settings, last.model), contextsize=last.context_size)

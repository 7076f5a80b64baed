"""The files that a choice of settings needs, on this disk and known to load."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from koboldish.errors import InvalidInputError
from koboldish.folders import Folders
from koboldish.lifecycle.trial import try_out
from koboldish.llama.options import ModelOptions
from koboldish.models.names import DRAFT_SIDECAR
from koboldish.models.progress import OnProgress, console_progress
from koboldish.models.projectors import projector_beside
from koboldish.models.resolve import resolve_model, resolve_projector
from koboldish.settings.declared import Settings
from koboldish.settings.options import model_options

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelFiles:
    model: Path
    draft: Path | None
    embeddings: Path | None
    projector: Path | None


def prepare_files(settings: Settings, folders: Folders, on_progress: OnProgress) -> ModelFiles:
    """Blocks, perhaps for hours. Disturbs no loaded model, and is quick the second time."""

    @contextmanager
    def reporting() -> Iterator[OnProgress]:
        with console_progress() as show:
            yield lambda progress: on_progress(progress) and show(progress)

    def prepare(name: str, options: ModelOptions, *, with_projector: bool = False) -> Path:
        with reporting() as report:
            path = resolve_model(name, folders.models, report, with_projector=with_projector)
        try_out(path, options, folders.trials, on_progress)
        return path

    def prepare_projector() -> Path | None:
        if settings.mmproj:
            with reporting() as report:
                path = resolve_projector(settings.mmproj, model, folders.models, report)
            try_out(model, options, folders.trials, on_progress, projector=path)
            return path
        found = projector_beside(model)
        try:
            try_out(model, options, folders.trials, on_progress, projector=found)
        except InvalidInputError as error:  # nobody asked for it, so it must not stop the model
            log.warning("This model will not see pictures. %s", error)
            return None
        return found

    if DRAFT_SIDECAR.match(name := Path(settings.draftmodel).name):
        raise InvalidInputError(
            f"{name} is a draft sidecar, which koboldish cannot run. Give --draftmodel a whole "
            "small model, or try --usemtp for heads inside the model's own file."
        )
    options, sees = model_options(settings), not settings.nommproj
    model = prepare(settings.model, options, with_projector=sees and not settings.mmproj)
    draft, embeddings = (
        prepare(name, ModelOptions()) if name else None
        for name in (settings.draftmodel, settings.embeddingsmodel)
    )
    return ModelFiles(model, draft, embeddings, prepare_projector() if sees else None)

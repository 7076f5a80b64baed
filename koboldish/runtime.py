"""What the running program holds: its settings and, once it has loaded, a model and its engine."""

import logging
import re
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import Any

from koboldish.chat.embedder import Embedder
from koboldish.chat.model_defaults import sampling_defaults
from koboldish.chat.tags import InstructTags
from koboldish.chat.templates import ChatTemplates
from koboldish.engine.engine import Engine
from koboldish.errors import BusyError, InvalidInputError, KoboldishError
from koboldish.folders import Folders
from koboldish.llama.model import Model
from koboldish.llama.options import ModelOptions
from koboldish.models.progress import Progress, console_progress
from koboldish.models.resolve import resolve_model
from koboldish.settings.adapter import ALPACA_TAGS, load_adapter
from koboldish.settings.declared import Settings
from koboldish.settings.options import engine_options, model_options

log = logging.getLogger(__name__)


class Status(StrEnum):
    NONE = "none"
    LOADING = "loading"
    READY = "ready"
    FAILED = "failed"


class Runtime:
    """The properties that need a model raise BusyError until one is ready."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.folders = Folders(Path(settings.datadir) if settings.datadir else None)
        self.status = Status.LOADING if settings.model and not settings.nomodel else Status.NONE
        self.stage = ""
        self.progress = 0.0
        self.error = ""
        adapter = load_adapter(settings.chatcompletionsadapter)
        self.own_defaults = adapter.defaults | (settings.gendefaults or {})
        self._adapter_tags = InstructTags(**adapter.tags) if adapter.tags else None
        self._engine: Engine | None = None
        self._cancelled = False
        self._resources = ExitStack()

    def load(self) -> None:
        """Fetches and loads the model that the settings name. Blocks."""
        settings = self.settings
        try:
            model = self._open(settings.model, model_options(settings))
            embedding_model = model
            if settings.embeddingsmodel:
                embedding_model = self._open(settings.embeddingsmodel, ModelOptions())
            engine = None
            if model.generates:
                options = engine_options(settings, self.folders.prompt_cache)
                engine = self._resources.enter_context(Engine(model, options))
                _warn_of_long_context(model, settings)
            self.adopt(model, engine, embedding_model)
        except KoboldishError as error:
            self.close()
            self.status, self.error = Status.FAILED, str(error)
            raise

    def adopt(self, model: Model, engine: Engine | None, embedding_model: Model) -> None:
        """Serves what is already loaded. Whoever opened these closes them."""
        settings = self.settings
        self._model = model
        self._engine = engine
        self._chat = ChatTemplates(
            model, settings.chattemplate, settings.jinja_kwargs, self._adapter_tags
        )
        self._embedder = Embedder(
            embedding_model, threads=max(0, settings.threads), max_tokens=settings.embeddingsmaxctx
        )
        self.status, self.stage, self.progress = Status.READY, "", 1

    def cancel_load(self) -> None:
        self._cancelled = True

    def close(self) -> None:
        """Blocks while the engine writes its cache."""
        self.status = Status.NONE
        self._engine = None
        self._resources.close()

    def check_not_loading(self) -> None:
        if self.status is Status.LOADING:
            raise BusyError("The model is still loading. Try again shortly; /health has progress.")

    @property
    def model(self) -> Model:
        self._check_ready()
        return self._model

    @property
    def model_name(self) -> str:
        """As KoboldCpp spells it. SillyTavern looks for the prefix."""
        stem = re.sub(r"-\d{5}-of-\d{5}$", "", self.model.path.stem)
        return "koboldcpp/" + re.sub(r"[^\w.-]", "", stem)

    @property
    def can_generate(self) -> bool:
        return self.status is Status.READY and self._engine is not None

    @property
    def engine(self) -> Engine:
        self._check_ready()
        if self._engine is None:
            raise InvalidInputError(
                "This model makes embeddings and cannot write. Start koboldish with a text "
                "model, and pass this one to --embeddingsmodel."
            )
        return self._engine

    @property
    def context_size(self) -> int:
        return self.engine.context_size if self.can_generate else self.settings.contextsize

    @property
    def chat(self) -> ChatTemplates:
        self._check_ready()
        return self._chat

    @property
    def embedder(self) -> Embedder:
        self._check_ready()
        return self._embedder

    @property
    def instruct_tags(self) -> InstructTags:
        if self._adapter_tags:
            return self._adapter_tags
        return self.chat.tags if self.chat.has_template else InstructTags(**ALPACA_TAGS)

    @property
    def generation_defaults(self) -> dict[str, Any]:
        """Values for the generation fields that a request leaves out."""
        return {**sampling_defaults(self.model.metadata), **self.own_defaults}

    def _check_ready(self) -> None:
        self.check_not_loading()
        if self.status is not Status.READY:
            raise BusyError(self.error or "No model is loaded. Start koboldish with --model.")

    def _open(self, name: str, options: ModelOptions) -> Model:
        with console_progress() as show:

            def on_fetch(progress: Progress) -> bool:
                fraction = progress.done_bytes / (progress.total_bytes or float("inf"))
                return self._advance(progress.stage, fraction) and show(progress)

            path = resolve_model(name, self.folders.models, on_fetch)
        log.info("Loading %s", path)
        model = Model(path, options, lambda fraction: self._advance("loading", fraction))
        return self._resources.enter_context(model)

    def _advance(self, stage: str, fraction: float) -> bool:
        self.stage, self.progress = stage, fraction
        return not self._cancelled


def _warn_of_long_context(model: Model, settings: Settings) -> None:
    if settings.contextsize > model.trained_context > 0 and not any(settings.ropeconfig[:1]):
        log.warning(
            "This model was trained on %d tokens and may ramble past them. Lower --contextsize, "
            "or stretch it with --ropeconfig.",
            model.trained_context,
        )

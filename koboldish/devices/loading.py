"""Loads a model and its engine onto the devices, with less on them if their memory runs out."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from koboldish.devices.choice import choose_devices
from koboldish.devices.placing import PlacementPlan, describe, plans
from koboldish.devices.rpc import connect_workers
from koboldish.engine.engine import Engine
from koboldish.engine.options import EngineOptions
from koboldish.llama.devices import Device, local_gpus, unusable_back_ends
from koboldish.llama.fitting import fit, has_mtp_heads, measure_projector
from koboldish.llama.limits import default_threads
from koboldish.llama.model import Model, OutOfMemoryError
from koboldish.llama.options import ModelOptions, Placement
from koboldish.llama.projector import Projector
from koboldish.settings.declared import Settings
from koboldish.settings.options import MIB, engine_options, model_options, projector_options

log = logging.getLogger(__name__)

_MOST_MTP_DRAFTS = 3  # a hybrid model keeps a copy of its recurrent state for each


@dataclass(frozen=True)
class PlacedModel:
    model: Model
    engine: Engine | None  # None if the model cannot write
    placement: str  # where it runs and why, as a sentence


@contextmanager
def open_model(
    path: Path,
    settings: Settings,
    cache_folder: Path,
    *,
    draft: Path | None = None,
    projector: Path | None = None,
    on_progress: Callable[[float], bool] | None = None,
) -> Iterator[PlacedModel]:
    options = engine_options(settings, cache_folder)
    if settings.usemtp and _can_use_mtp(path, settings, draft):
        drafts = min(settings.draftamount, _MOST_MTP_DRAFTS)
        options = replace(options, context=replace(options.context, mtp_drafts=drafts))
    loader = _Loader(path, draft, projector, settings, options, on_progress)
    devices, why_none = choose_devices(settings, local_gpus(), connect_workers(settings.rpc))
    *earlier, last = loader.plans(devices) if devices else [PlacementPlan(Placement(), why_none)]
    for plan in (*earlier, last):
        with ExitStack() as resources:
            try:
                model, engine = loader.load(plan.placement, resources)
            except OutOfMemoryError as error:
                if plan is last:
                    raise
                log.debug("%s", error)
                log.warning("Memory ran out. Trying again with fewer layers off the CPU.")
                continue
            threads = loader.options.context.threads or default_threads()
            placement = describe(plan, devices, model.layers, threads)
            if plan.placement.devices and (unusable := unusable_back_ends(local_gpus())):
                placement += f" {unusable}."
            log.info("%s", placement)
            yield PlacedModel(model, engine, placement)
            return


def _can_use_mtp(path: Path, settings: Settings, draft: Path | None) -> bool:
    if draft:
        log.warning("--usemtp is left out, since --draftmodel drafts.")
    elif has_mtp_heads(path, model_options(settings)):
        return True
    else:
        log.warning("--usemtp is left out: %s has no multi-token heads that can run.", path.name)
    return False


@dataclass(frozen=True)
class _Loader:
    path: Path
    draft: Path | None
    projector: Path | None
    settings: Settings
    options: EngineOptions
    on_progress: Callable[[float], bool] | None

    def plans(self, devices: list[Device]) -> Iterator[PlacementPlan]:
        with Model(
            self.path, replace(model_options(self.settings), vocabulary_only=True, loras=())
        ) as header:
            return plans(self.settings, devices, header.layers, self._fit)

    def load(self, placement: Placement, resources: ExitStack) -> tuple[Model, Engine | None]:
        model = resources.enter_context(Model(self.path, self._placed(placement), self.on_progress))
        if not model.generates:
            return model, None
        draft = None
        if self.draft:
            beside = Placement(devices=placement.devices, layers=self.settings.draftgpulayers)
            options = ModelOptions(placement=beside, mmap=model.options.mmap)
            draft = resources.enter_context(Model(self.draft, options, self.on_progress))
        projector = None
        if self.projector:
            log.info("Loading the projector %s", self.projector)
            placed = projector_options(self.settings, placement)
            projector = resources.enter_context(Projector(model, self.projector, placed))
        return model, resources.enter_context(Engine(model, self.options, draft, projector))

    def _fit(self, placement: Placement) -> Placement | None:
        placed = projector_options(self.settings, placement)
        projector = self.projector and measure_projector(self.projector, placed)
        return fit(
            self.path,
            self._placed(placement),
            self.options.sized_context,
            self.options.sequences,
            margin_bytes=self.settings.autofitpadding * MIB,
            draft=self.draft if self.settings.draftgpulayers else None,
            projector_bytes=projector.device_bytes if projector else 0,
        )

    def _placed(self, placement: Placement) -> ModelOptions:
        mtp = self.options.context.mtp_drafts > 0
        return replace(model_options(self.settings), placement=placement, mtp=mtp)

"""The door to the engine thread. Handlers submit requests here and get events back."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Self, TypeVar

from koboldish.engine.cache.conversations import Turn
from koboldish.engine.cache.picture_tokens import count_cells, surplus_in
from koboldish.engine.cache.prompt_cache import CacheStatus, PromptCache
from koboldish.engine.cache.truncation import SentTokens
from koboldish.engine.checks.checker import Checker
from koboldish.engine.checks.findings import Findings
from koboldish.engine.draft_budget import DraftBudget
from koboldish.engine.drafting import Drafter, DraftModel, ModelDrafter, MtpDrafter, NgramDrafter
from koboldish.engine.events import Event, Finished
from koboldish.engine.generation import Generation
from koboldish.engine.inspector import Inspector, Prefill
from koboldish.engine.job import Job
from koboldish.engine.options import EngineOptions
from koboldish.engine.reply import ReplyWriter
from koboldish.engine.request import Request, Reuse
from koboldish.engine.scheduler import Scheduler
from koboldish.engine.tokenizing import (
    TokenizedRequest,
    context_limit,
    reply_room,
    tokenize_request,
)
from koboldish.engine.vision import Vision
from koboldish.errors import BusyError, InvalidInputError, KoboldishError
from koboldish.llama.context import Context, Feed
from koboldish.llama.model import Model
from koboldish.llama.projector import Projector
from koboldish.llama.sampler import Sampler
from koboldish.llama.sampler_settings import SamplerSettings

log = logging.getLogger("koboldish.engine")

_MAX_READ_AHEADS = 16

T = TypeVar("T")


class Engine:
    def __init__(
        self,
        model: Model,
        options: EngineOptions,
        draft: Model | None = None,
        projector: Projector | None = None,
    ) -> None:
        if not model.generates:
            raise InvalidInputError(
                f"{model.path.name} cannot write text. Give it as --embeddingsmodel instead."
            )
        self.vision = Vision(projector) if projector else None
        if self.vision:
            options = replace(options, context=self.vision.fit_context(options.context))
        self.model, self.draft_model, self.options = model, draft, options
        self.context_size = options.context.size
        self._context = Context(model, options.sized_context, options.sequences)
        try:
            self._warm_up()
            self._draft, cache = None, options.cache
            if draft:
                self._draft = DraftModel(draft, self._context, cache, options.draft_tokens)
                if cache.ram_bytes:
                    cache = replace(cache, ram_bytes=cache.ram_bytes - self._draft.ram_bytes)
            self._cache = PromptCache(self._context, cache)
            self._checker = Checker(self._cache, options.checks, cache.reuse)
        except BaseException:
            self._context.close()
            raise
        self._scheduler = Scheduler(self._cache, options.sequences // options.lanes)
        self._inspector, self._mtp_budget = Inspector(), DraftBudget()
        if options.context.mtp_drafts and not self._context.has_mtp:
            log.warning("--usemtp is left out: this model cannot take a wrong draft back.")
        self._commands: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self._lock = threading.Lock()  # orders closing against new commands
        self._jobs: set[Job] = set()
        self._is_closed = False
        self._thread = threading.Thread(target=self._run, name="engine", daemon=True)
        self._thread.start()

    @property
    def jobs(self) -> int:
        """How many requests are running or waiting, not counting those that read ahead."""
        return sum(not job.request.read_ahead for job in list(self._jobs))

    @property
    def obstacle_to_splicing(self) -> str | None:
        """As a phrase for people."""
        return self._cache.obstacle(self.options.cache.reuse)

    @property
    def can_splice(self) -> bool:
        return self.obstacle_to_splicing is None

    @property
    def findings(self) -> Findings:
        return self._checker.findings

    def reply_limit(self, max_tokens: int, max_context: int | None = None) -> int:
        """How much of the context a reply of `max_tokens` is given."""
        return reply_room(self.options, max_tokens, context_limit(self.options, max_context))

    def cache_status(self) -> CacheStatus:
        return self._cache.status

    async def submit(self, request: Request) -> Job:
        if request.read_ahead and len(self._jobs) - self.jobs >= _MAX_READ_AHEADS:
            raise BusyError(
                f"{_MAX_READ_AHEADS} prompts wait to be read ahead, so that queue is full."
            )
        if not request.read_ahead and self.jobs >= self.options.max_jobs:
            raise BusyError(
                "The server is busy and its queue is full. Try again shortly, "
                "or start it with a larger --multiuser."
            )
        job = Job(request, wake_engine=lambda: self._commands.put(lambda: None))
        self._jobs.add(job)
        try:
            generations = await asyncio.to_thread(self._prepare, job)
            self._send(lambda: self._scheduler.add(generations))
        except BaseException:
            self._jobs.discard(job)
            raise
        return job

    async def clear_cache(self) -> list[Path]:
        """Returns the files that could not be deleted."""

        def clear() -> list[Path]:
            self._scheduler.cancel_rereads()  # or they would write their chats again
            if self._draft:
                self._draft.clear()
            self._inspector.prefills.clear()
            return self._cache.clear()

        return await self._call(clear)

    async def prefills(self) -> list[Prefill]:
        return await self._call(lambda: list(self._inspector.prefills))

    async def reread(self, conversation: int | None) -> int:
        """Drops its spliced cells, or with None everyone's. Returns how many had been cached."""

        def distrust() -> int:
            self._scheduler.cancel_rereads()  # they began below cells that are now dropped
            return self._cache.distrust(conversation)

        return await self._call(distrust)

    async def conversation_of(self, request: Request) -> int | None:
        """The cached one that `request` would continue."""
        tokenized = await asyncio.to_thread(tokenize_request, request, self.model, self.options)
        room = tokenized.context - tokenized.reply_room
        prompt = await self._call(lambda: self._cache.truncate(tokenized.source, room, Reuse.EXACT))
        return prompt.parent.conversation if prompt.parent else None

    async def finish_checks(self) -> None:
        """Run the splice check now, in place of waiting for a lull. Nothing may be running."""
        if self._checker.can_check_splices:
            await self._call(lambda: self._checker.check_splices(lambda: self._is_closed))

    def close(self) -> None:
        """Cancel every request, finish writing the cache and free the context."""
        with self._lock:
            self._is_closed = True
            self._commands.put(lambda: None)
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _new_sampler(self, settings: SamplerSettings) -> Sampler:
        return Sampler(self.model, settings)

    def _new_drafter(self, tokenized: TokenizedRequest) -> Drafter | None:
        if tokenized.negative:
            return None
        if self._context.has_mtp:
            return MtpDrafter(self._mtp_budget)
        if self._context.needs_checkpoints:
            return None
        ngrams = NgramDrafter() if self.options.ngram_drafts else None
        return ModelDrafter(self._draft, tokenized.reuse, ngrams) if self._draft else ngrams

    def _send(self, command: Callable[[], object]) -> None:
        with self._lock:
            if self._is_closed:
                raise BusyError("The model is being unloaded. Try again shortly.")
            self._commands.put(command)

    async def _call(self, work: Callable[[], T]) -> T:
        """Do something on the engine thread."""
        done: Future[T] = Future()

        def command() -> None:
            try:
                done.set_result(work())
            except Exception as error:  # noqa: BLE001 - raised again in the caller
                done.set_exception(error)

        done.set_running_or_notify_cancel()
        self._send(command)
        return await asyncio.wrap_future(done)

    def _prepare(self, job: Job) -> list[Generation]:
        tokenized = tokenize_request(job.request, self.model, self.options)
        generations: list[Generation] = []

        def post(event: Event | Exception) -> None:
            if isinstance(event, Exception):
                job.cancel()  # its other choices too
            if isinstance(event, Finished | Exception) and all(g.is_done for g in generations):
                self._jobs.discard(job)
            job.post(event)

        settings = tokenized.request.sampling
        for choice in range(job.request.choices):
            sampler = self._new_sampler(settings)
            settings = replace(settings, seed=(sampler.seed + 1) % 2**32)
            reply = ReplyWriter(tokenized, choice, sampler, self.model)
            leader = generations[-1] if generations else None
            generations.append(
                Generation(
                    tokenized,
                    choice,
                    reply,
                    self._cache,
                    self._inspector,
                    post,
                    lambda: job.cancelled,
                    leader,
                    drafter=self._new_drafter(tokenized),
                    vision=self.vision,
                )
            )
        return generations

    def _run(self) -> None:
        try:
            while not self._is_closed:
                self._take_commands()
                self._scheduler.step()
        finally:
            self._is_closed = True
            with self._lock:
                while not self._commands.empty():
                    self._commands.get()()
            self._scheduler.cancel_all()
            self._cache.close()
            self._context.close()
            if self._draft:
                self._draft.context.close()

    def _warm_up(self) -> None:
        """Have the weights paged in before the first request, rather than during it."""
        sequence = self._context.sequences[0]
        self._context.decode([Feed(sequence, [0], outputs=1)])
        sequence.rearrange(0)

    def _take_commands(self) -> None:
        if self._scheduler.is_idle:
            self._await_command()
        while not self._commands.empty():
            self._commands.get()()

    def _await_command(self) -> None:
        """After a lull, take up a chore instead. Each gives way at once to any request."""
        lull_ends = time.monotonic() + self.options.idle_seconds
        while True:
            doubted = self._cache.doubted if self.options.idle_reads else None
            behind = self._draft.behind if self._draft else None
            timeout = self._cache.seconds_to_tidy
            if behind or doubted or self._checker.is_due:
                lull = lull_ends - time.monotonic()
                if lull <= 0:
                    break
                timeout = min(timeout or lull, lull)
            try:
                self._commands.get(timeout=timeout)()
                return
            except Empty:
                self._cache.follow_up()
        if behind:
            try:
                behind.catch_up(lambda: not self._commands.empty())
            except KoboldishError as error:
                log.warning("The draft model could not read the last turn: %s", error)
        elif doubted:
            self._scheduler.add([self._reread(doubted)])
        else:
            self._checker.check_splices(lambda: not self._commands.empty())

    def _reread(self, turn: Turn) -> Generation:
        tokens = turn.tokens.tolist()
        del tokens[self.context_size - sum(surplus_in(tokens).values()) :]
        request = Request(prompt=tokens, max_tokens=0, caller="read again while idle")
        if unread := len(tokens) - (turn.doubt or 0):
            log.info(
                "While idle, reading up to %d tokens again, so that they hold no trace of text "
                "that went. --noidlereads turns this off.",
                unread,
            )
        tokenized = TokenizedRequest(
            request=request,
            source=SentTokens(tokens),
            reuse=self.options.cache.reuse,
            context=count_cells(tokens),
        )
        reply = ReplyWriter(tokenized, 0, Sampler(self.model, request.sampling), self.model)
        return Generation(
            tokenized,
            0,
            reply,
            self._cache,
            self._inspector,
            lambda _: None,
            lambda: False,
            settles=turn,
        )

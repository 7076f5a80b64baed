"""The door to the engine thread. Handlers submit requests here and get events back."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from queue import Empty, SimpleQueue
from typing import Self

from koboldish.engine.cache.conversations import Turn
from koboldish.engine.cache.prompt import Source
from koboldish.engine.cache.prompt_cache import CacheStatus, PromptCache
from koboldish.engine.drafting import Drafter, DraftModel, ModelDrafter, NgramDrafter
from koboldish.engine.events import Event, Finished
from koboldish.engine.generation import Generation
from koboldish.engine.job import Job
from koboldish.engine.options import EngineOptions
from koboldish.engine.order import Order, context_limit, make_order, reply_room
from koboldish.engine.reply import Reply
from koboldish.engine.request import Request, Reuse
from koboldish.engine.scheduler import Scheduler
from koboldish.errors import BusyError, InvalidInputError
from koboldish.llama.context import Context, Feed
from koboldish.llama.model import Model
from koboldish.llama.sampler import Sampler
from koboldish.llama.sampler_settings import SamplerSettings

_MAX_READ_AHEADS = 16


class Engine:
    def __init__(self, model: Model, options: EngineOptions, draft: Model | None = None) -> None:
        if not model.generates:
            raise InvalidInputError(
                f"{model.path.name} cannot write text. Give it as --embeddingsmodel instead."
            )
        self.model, self.options = model, options
        self.context_size = options.context.size
        self._context = Context(model, options.sized_context, options.sequences)
        try:
            self._warm_up()
            self._draft = None
            if draft:
                self._draft = DraftModel(draft, self._context, options.cache, options.draft_tokens)
            self._cache = PromptCache(self._context, options.cache)
        except BaseException:
            self._context.close()
            raise
        self.can_splice = self._cache.can_splice and options.cache.reuse is Reuse.SPLICE
        self._scheduler = Scheduler(self._context, options.sequences // options.lanes)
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

    async def clear_cache(self) -> None:
        done: Future[None] = Future()

        def clear() -> None:
            try:
                self._scheduler.cancel_rereads()  # or they would write their chats again
                self._cache.clear()
                if self._draft:
                    self._draft.cache.clear()
                done.set_result(None)
            except Exception as error:  # noqa: BLE001 - raised again in the caller
                done.set_exception(error)

        done.set_running_or_notify_cancel()
        self._send(clear)
        await asyncio.wrap_future(done)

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

    def _new_drafter(self, order: Order) -> Drafter | None:
        if order.negative or self._context.needs_checkpoints:
            return None
        if self._draft:
            return ModelDrafter(self._draft, order.reuse)
        return NgramDrafter() if self.options.ngram_drafts else None

    def _send(self, command: Callable[[], object]) -> None:
        with self._lock:
            if self._is_closed:
                raise BusyError("The model is being unloaded. Try again shortly.")
            self._commands.put(command)

    def _prepare(self, job: Job) -> list[Generation]:
        order = make_order(job.request, self.model, self.options)
        generations: list[Generation] = []

        def post(event: Event | Exception) -> None:
            if isinstance(event, Exception):
                job.cancel()  # its other choices too
            if isinstance(event, Finished | Exception) and all(g.is_done for g in generations):
                self._jobs.discard(job)
            job.post(event)

        settings = order.request.sampling
        for choice in range(job.request.choices):
            sampler = self._new_sampler(settings)
            settings = replace(settings, seed=(sampler.seed + 1) % 2**32)
            reply = Reply(order, choice, sampler, self.model)
            leader = generations[-1] if generations else None
            generations.append(
                Generation(
                    order,
                    choice,
                    reply,
                    self._cache,
                    post,
                    lambda: job.cancelled,
                    leader,
                    drafter=self._new_drafter(order),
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
            doubted = self._cache.doubted
            try:
                self._commands.get(timeout=self.options.idle_seconds if doubted else None)()
            except Empty:
                if doubted:
                    self._scheduler.add([self._reread(doubted)])
        while not self._commands.empty():
            self._commands.get()()

    def _reread(self, turn: Turn) -> Generation:
        tokens = turn.tokens.tolist()[: self.context_size]
        request = Request(prompt=tokens, max_tokens=0)
        order = Order(
            request=request, source=Source(tokens), reuse=Reuse.EXACT, context=len(tokens)
        )
        reply = Reply(order, 0, Sampler(self.model, request.sampling), self.model)
        return Generation(order, 0, reply, self._cache, lambda _: None, lambda: False, settles=turn)

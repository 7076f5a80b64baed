"""Speculative decoding: drafting the next tokens, for the model to check in one batch.

A draft counts only if the sampler then draws that very token, so replies keep their distribution.
N-gram drafting judges by its own request alone, so a seed still repeats.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from itertools import takewhile
from typing import Protocol

from koboldish.engine.cache.budget import default_ram_bytes
from koboldish.engine.cache.lease import Lease
from koboldish.engine.cache.picture_tokens import is_picture
from koboldish.engine.cache.prompt_cache import PromptCache
from koboldish.engine.cache.span import FRESH
from koboldish.engine.draft_budget import DraftBudget, StepTimer
from koboldish.engine.options import CacheOptions
from koboldish.engine.request import Reuse
from koboldish.errors import InvalidInputError
from koboldish.llama.align import common_prefix
from koboldish.llama.context import Context
from koboldish.llama.model import Model
from koboldish.llama.sampler import Sampler
from koboldish.llama.sampler_settings import SamplerSettings
from koboldish.llama.token import SampledToken

_SHORTEST_NGRAM, _LONGEST_NGRAM = 4, 12
_FEWEST_DRAFTS, _MOST_DRAFTS = 3, 16
_SURE_ENOUGH = -0.7  # the log probability below which a draft model stops
_FEWEST_READ, _READING_SECONDS = 32, 0.1  # of one batch of a draft model's


class Drafter(Protocol):
    def draft(self, lease: Lease, most: int) -> list[int]: ...
    def learn(self, accepted: int, drafted: int) -> None: ...
    def close(self) -> None: ...


class NgramDrafter:
    """Expects that text which has begun to repeat goes on repeating."""

    def __init__(self) -> None:
        self._ngram, self._count = _SHORTEST_NGRAM, _FEWEST_DRAFTS

    def draft(self, lease: Lease, most: int) -> list[int]:
        found = lease.slot.sequence.ngram_draft(lease.tokens[-1], self._ngram, _MOST_DRAFTS)
        return list(takewhile(lambda token: not is_picture(token), found[: min(most, self._count)]))

    def learn(self, accepted: int, drafted: int) -> None:
        """Wrong drafts slow a batch down, so after one it takes a longer repeat to try again."""
        if accepted == drafted:
            self._ngram = max(self._ngram - 2, _SHORTEST_NGRAM)
            self._count = min(2 * self._count, _MOST_DRAFTS)
        else:
            self._count = max(self._count // 2, _FEWEST_DRAFTS)
            if 2 * accepted < min(drafted, _FEWEST_DRAFTS + 1):
                self._ngram = min(self._ngram + 2, _LONGEST_NGRAM)

    def close(self) -> None:
        """It holds nothing."""


class MtpDrafter:
    """Asks the model's own multi-token heads."""

    def __init__(self, budget: DraftBudget) -> None:
        self._timer = StepTimer(budget)

    def draft(self, lease: Lease, most: int) -> list[int]:
        may_draft = self._timer.begin_step()
        return lease.slot.sequence.mtp_draft(lease.tokens[-1], most) if may_draft else []

    def learn(self, accepted: int, drafted: int) -> None:
        self._timer.accepted = accepted

    def close(self) -> None:
        self._timer.skip_step()


class DraftModel:
    """A small model with a context and a cache of its own, so it reads nothing twice either."""

    def __init__(self, model: Model, main: Context, cache: CacheOptions, most: int) -> None:
        main.model.check_draft(model)
        options = replace(main.options, rope_base=0, rope_scale=0, picture_cells=0)
        self.context = Context(model, options, len(main.sequences), companion=main)
        if self.context.needs_checkpoints or main.needs_checkpoints:
            self.context.close()
            raise InvalidInputError(
                "Wrong drafts cannot be taken back out of a recurrent or hybrid model, "
                "nor out of some reduced windows. Leave out --draftmodel, or --useswa."
            )
        self.ram_bytes = (default_ram_bytes() if cache.ram_bytes is None else cache.ram_bytes) // 4
        self.cache = PromptCache(
            self.context, replace(cache, folder=None, ram_bytes=self.ram_bytes)
        )
        self.vocab_size = min(model.vocab_size, main.model.vocab_size)
        self.most, self.budget = most, DraftBudget()
        self.behind: ModelDrafter | None = None  # the last reply's, whose text it may still lack
        self._token_seconds = 0.0
        self._sampler = Sampler(
            model, SamplerSettings(temperature=0, logprobs=0, raw_logprobs=True)
        )

    def may_read(self, lease: Lease) -> bool:
        """Whether the budget covers all that it lacks."""
        if lease.unread <= _FEWEST_READ:
            return True
        lacking = lease.slot.cells[-lease.unread :].count(FRESH)
        return self.budget.affords(lacking * self._token_seconds)

    def read(self, lease: Lease) -> None:
        """One short batch."""
        most = int(_READING_SECONDS / self._token_seconds) if self._token_seconds else 0
        began = time.perf_counter()
        if (count := self.cache.read_batch(lease, max(most, _FEWEST_READ))) >= _FEWEST_READ:
            self._token_seconds = (time.perf_counter() - began) / count

    def clear(self) -> None:
        self.behind = None
        self.cache.clear()

    def likeliest(self, logits: bytes) -> SampledToken:
        self._sampler.start([])
        return self._sampler.sample(logits)


class ModelDrafter:
    """N-grams go first, since they cost nothing. A long reading is left for a lull."""

    def __init__(self, draft: DraftModel, reuse: Reuse, ngrams: NgramDrafter | None) -> None:
        self._draft, self._reuse, self._ngrams = draft, reuse, ngrams
        self._timer = StepTimer(draft.budget)
        self._main: Lease | None = None
        self._lease: Lease | None = None
        self._cells, self._used_ngrams = 0, False

    def draft(self, lease: Lease, most: int) -> list[int]:
        self._main, self._cells = lease, lease.slot.reserved
        may_draft = self._timer.begin_step()
        drafts = self._ngrams.draft(lease, most) if self._ngrams else []
        self._used_ngrams = bool(drafts)
        if drafts:
            self._timer.skip_step()
        elif may_draft and not (drafts := self._predict(lease, most)):
            self._timer.go_on_plainly()
        return drafts

    def learn(self, accepted: int, drafted: int) -> None:
        self._timer.accepted = accepted
        if self._ngrams and self._used_ngrams:
            self._ngrams.learn(accepted, drafted)

    def close(self) -> None:
        self._timer.skip_step()
        self._release()
        if self._main and self._reuse is not Reuse.OFF:
            self._draft.behind = self

    def catch_up(self, should_stop: Callable[[], bool]) -> None:
        """Read the prompt and the reply, so that the next turn has only its new text to read."""
        is_cut_off = False
        try:
            own = self._main and self._follow(self._main)
            while own and own.logits is None and not (is_cut_off := should_stop()):
                self._draft.read(own)
        finally:
            self._draft.behind = self if is_cut_off else None
            self._release()

    def _release(self) -> None:
        lease, self._lease = self._lease, None
        if lease:
            self._draft.cache.release(lease)

    def _predict(self, lease: Lease, most: int) -> list[int]:
        if not (self._lease or self._draft.cache.has_room([self._cells])):
            return []  # its windows may run out before the main model's do
        draft, own = self._draft, self._follow(lease)
        drafts: list[int] = []
        while len(drafts) < min(most, draft.most):
            while own.logits is None:
                if not draft.may_read(own):
                    return drafts
                draft.read(own)
            token = draft.likeliest(own.logits)
            if token.id >= draft.vocab_size or (token.logprob or 0) < _SURE_ENOUGH:
                break
            drafts.append(token.id)
            own.append(token.id)
        return drafts

    def _follow(self, main: Lease) -> Lease:
        """Its own lease, brought to the tokens that the main model has."""
        draft, own = self._draft, self._lease
        # Models of one family may differ in the padding at the end of their vocabularies.
        # It sees no pictures either.
        tokens = main.tokens
        if max(tokens) >= draft.vocab_size:
            tokens = [min(token, draft.vocab_size - 1) for token in tokens]
        shared = common_prefix(own.tokens, tokens) if own else 0
        if own is None or shared < own.reply_start:
            self._release()
            cells, shared = self._cells, min(main.reply_start, len(tokens))
            prompt = draft.cache.continuing(tokens[:shared])
            self._lease = own = draft.cache.lease(prompt, cells, cells, self._reuse)
            own.await_ready()
        if shared < len(own.tokens):
            own.rewind(len(own.tokens) - shared)
        for token in tokens[shared:]:
            own.append(token)
        return own

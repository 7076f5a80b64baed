"""Turns rows of logits into one reply's tokens."""

import math
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import Any

from koboldish.errors import InvalidInputError
from koboldish.llama.binding import Pointer, check, ffi, lib, utf8
from koboldish.llama.model import Dependent, Model
from koboldish.llama.sampler_settings import Grammar, SamplerSettings, ThinkingBudget
from koboldish.llama.token import Candidate, SampledToken

Logits = Any  # any buffer of float32; collections.abc.Buffer needs Python 3.12

_INT32_MAX = 2**31 - 1
_FLOAT32_MAX = 3.4e38


class Sampler(Dependent):
    """For one thread at a time. Each has a random stream of its own."""

    def __init__(self, model: Model, settings: SamplerSettings) -> None:
        self.settings = settings
        self.seed = secrets.randbelow(_INT32_MAX) + 1 if settings.seed is None else settings.seed
        self._model = model
        self._sampled = ffi.new("kb_sampled *")
        self._open()
        if settings.grammar:
            self._set_grammar(settings.grammar)
        if settings.thinking_budget:
            self._set_thinking_budget(settings.thinking_budget)

    def start(self, prompt: Sequence[int]) -> None:
        """Begin a reply. Penalties and DRY look back into `prompt`."""
        check(lib.kb_sampler_start(self.pointer, _ids(prompt)))

    def sample(
        self, logits: Logits, guide_logits: Logits | None = None, banned: Iterable[int] = ()
    ) -> SampledToken:
        """Pick the next token and accept it. Not even a grammar can force a `banned` one."""
        row = self._row(logits)
        guide = ffi.NULL if guide_logits is None else self._row(guide_logits)
        sampled = self._sampled
        check(lib.kb_sampler_sample(self.pointer, row, guide, _ids(banned), sampled))
        if self.settings.logprobs is None:
            return SampledToken(sampled.chosen.id)
        rivals = (sampled.top[rank] for rank in range(sampled.top_count))
        top = tuple(Candidate(rival.id, rival.logprob) for rival in rivals)
        return SampledToken(sampled.chosen.id, sampled.chosen.logprob, top)

    def rewind(self, count: int) -> None:
        """Forget the last tokens. The random stream goes on."""
        check(lib.kb_sampler_rewind(self.pointer, count))

    def resume_grammar(self, earlier: "Sampler") -> None:
        """Go on where `earlier`, which must still be open, stopped in the same grammar."""
        check(lib.kb_sampler_resume_grammar(self.pointer, earlier.pointer))

    def _open(self) -> None:
        settings = self.settings
        if not settings.repetition_penalty > 0:
            raise InvalidInputError("The repetition penalty must be above 0. Use 1 for none.")
        biases = [(token, bias) for token, bias in settings.logit_bias if bias != -math.inf]
        banned = [token for token, bias in settings.logit_bias if bias == -math.inf]
        banned += settings.banned_tokens
        if settings.ban_end_tokens:
            banned += self._model.end_tokens
        breakers = _Texts(settings.dry_breakers)
        values = _numbers(settings) | {
            "seed": self.seed % 2**32,
            "order": _ids(settings.order),
            "dry_range": _int32(settings.dry_range or 0),
            "dry_breakers": breakers.list,
            "biased_tokens": _ids(token for token, _ in biases),
            "biases": ffi.new("float[]", [_float32("logit_bias", bias) for _, bias in biases]),
            "banned_tokens": _ids(banned),
            "logprobs": -1 if settings.logprobs is None else _int32(max(settings.logprobs, 0)),
            "raw_logprobs": settings.raw_logprobs,
        }
        opened = ffi.new("kb_sampler **")
        native = ffi.new("kb_sampler_settings *", values)
        check(lib.kb_sampler_open(self._model.pointer, native, opened))
        super().__init__(self._model, opened[0], lib.kb_sampler_close)

    def _set_grammar(self, grammar: Grammar) -> None:
        gbnf = utf8(grammar.gbnf)
        patterns = _Texts(grammar.trigger_patterns)
        tokens, prefill = _ids(grammar.trigger_tokens), _ids(grammar.prefill)
        check(
            lib.kb_sampler_set_grammar(
                self.pointer, gbnf, len(gbnf), patterns.list, tokens, prefill
            )
        )

    def _set_thinking_budget(self, budget: ThinkingBudget) -> None:
        start, ends = utf8(budget.start_tag), _Texts(budget.end_tags)
        check(
            lib.kb_sampler_set_thinking_budget(
                self.pointer, _int32(budget.tokens), start, ends.list, _ids(budget.prefill)
            )
        )

    def _row(self, logits: Logits) -> Pointer:
        row = ffi.from_buffer("float[]", logits)
        if len(row) != self._model.vocab_size:
            raise ValueError(f"expected {self._model.vocab_size} logits, not {len(row)}")
        return row


class _Texts:
    """A kb_text_list, with the strings that it points to."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._strings = [ffi.new("char[]", utf8(text)) for text in texts]
        self.list = (ffi.new("char *[]", self._strings), len(texts))


def _ids(ids: Iterable[int]) -> tuple[Pointer, int]:
    """A kb_id_list."""
    try:
        items = ffi.new("int32_t[]", list(ids))
    except OverflowError:
        raise InvalidInputError("A token id is far out of range. Use this model's ids.") from None
    return items, len(items)


def _numbers(settings: SamplerSettings) -> dict[str, object]:
    """The settings that C takes as they are, under the same names."""
    numbers: dict[str, object] = {}
    for field in fields(settings):
        if field.type is float:
            numbers[field.name] = _float32(field.name, getattr(settings, field.name))
        elif field.type is int:
            numbers[field.name] = _int32(getattr(settings, field.name))
    return numbers


def _float32(name: str, value: float) -> float:
    if not abs(value) <= _FLOAT32_MAX:
        raise InvalidInputError(f"{name} cannot be {value}. Give it an ordinary, finite number.")
    return value


def _int32(value: int) -> int:
    return max(-_INT32_MAX, min(value, _INT32_MAX))

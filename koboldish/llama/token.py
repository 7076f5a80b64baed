"""A token as the sampler hands it over."""

from typing import NamedTuple


class Candidate(NamedTuple):
    id: int
    logprob: float


class SampledToken(NamedTuple):
    id: int
    logprob: float | None = None  # only when the request asked for logprobs
    top: tuple[Candidate, ...] = ()  # likeliest first

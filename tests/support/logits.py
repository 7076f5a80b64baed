"""Hand-made logits for the sampler's tests."""

import math

import numpy as np

from koboldish.errors import InvalidInputError
from koboldish.llama.sampler import Sampler
from koboldish.llama.sampler_settings import Grammar, SamplerSettings


def row(model, logits, rest=-math.inf):
    """A row with the given {token: logit}, and `rest` everywhere else."""
    values = np.full(model.vocab_size, rest, np.float32)
    values[list(logits)] = list(logits.values())
    return values


def probabilities(token):
    return {rival.id: math.exp(rival.logprob) for rival in token.top}


def distribution(model, logits, history=(), **settings):
    """The {token: probability} that a sampler with these settings draws from."""
    with Sampler(model, SamplerSettings(logprobs=model.vocab_size, **settings)) as sampler:
        sampler.start(history)
        return probabilities(sampler.sample(row(model, logits) if type(logits) is dict else logits))


def softmax(logits):
    highest = max(logits.values())
    weights = {token: math.exp(logit - highest) for token, logit in logits.items()}
    total = sum(weights.values())
    return {token: weight / total for token, weight in weights.items()}


def spell(model, text):
    """One token for each byte."""
    data = text.encode() if isinstance(text, str) else text
    return [model.pieces.index(b"\0") + byte for byte in data]


def offer(sampler, model, tokens):
    """Give the sampler one choice at a time; False as soon as it refuses one."""
    try:
        return all(sampler.sample(row(model, {token: 0})).id == token for token in tokens)
    except InvalidInputError as error:
        if "allows no token" not in str(error):
            raise
        return False


def matches(model, gbnf, text):
    with Sampler(model, SamplerSettings(grammar=Grammar(gbnf=gbnf))) as sampler:
        tokens = text if isinstance(text, list) else spell(model, text)
        return offer(sampler, model, [*tokens, min(model.end_tokens)])

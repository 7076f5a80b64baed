"""The shim's entry points, on damaged text and on calls that make no sense. None may crash."""

import json
from contextlib import suppress

import numpy as np
import pytest

from koboldish.chat.conversation import Conversation, Message, Tool
from koboldish.chat.templates import ChatTemplates
from koboldish.errors import InvalidInputError, KoboldishError
from koboldish.llama.align import Run, align
from koboldish.llama.binding import call_for_bytes, lib
from koboldish.llama.context import Context, Feed, Part
from koboldish.llama.embedding import EmbeddingContext
from koboldish.llama.grammar import schema_to_grammar
from koboldish.llama.model import Model
from koboldish.llama.options import ContextOptions, ModelOptions
from koboldish.llama.sampler import Sampler
from koboldish.llama.sampler_settings import Grammar, SamplerSettings, ThinkingBudget
from tests.support.chat import FAMILIES, WEATHER, template_path
from tests.support.mutations import ODD_TEXTS, mutate_bytes, mutate_json, mutate_text
from tests.support.samples import GRAMMAR, SCHEMA, SCHEMA_KEYS

ASKING = {"messages": (Message("user", "Oslo?"),), "tools": (Tool(**WEATHER),)}


def near(rng, limit):
    """Mostly a number from 0 to `limit`."""
    return (
        rng.randint(0, limit) if rng.random() < 0.97 else rng.choice([-1, limit + 1, 2**31 - 999])
    )


def write(rng, model, **settings):
    logits = np.random.default_rng(rng.getrandbits(32)).normal(0, 3, (12, model.vocab_size))
    with Sampler(model, SamplerSettings(seed=1, **settings)) as sampler:
        sampler.start([near(rng, 9) for _ in range(3)])
        for done, row in enumerate(logits.astype(np.float32)):
            assert 0 <= sampler.sample(row).id < model.vocab_size
            if done > 2 and rng.random() < 0.1:
                sampler.rewind(1)


@pytest.mark.parametrize("name", ["llama-spm", "gpt-2", "deepseek-coder", "bert-bge"])
def test_tokenizing(fuzz, llama_source, name):
    text = "".join(ODD_TEXTS).encode(errors="surrogatepass")
    path = llama_source / "models" / f"ggml-vocab-{name}.gguf"

    def case(rng):
        start = rng.randrange(400)
        data = mutate_bytes(rng, text[start : start + rng.choice([20, 200, 4000])])
        with suppress(KoboldishError):  # bytes that Python would never send may be refused
            call_for_bytes(lib.kb_tokenize, model.pointer, data, len(data), True)
        model.detokenize(model.tokenize(data.decode(errors="replace")), special=True)

    with Model(path, ModelOptions(vocabulary_only=True)) as model:
        fuzz(case, 20)


def test_grammars(fuzz, polyglot):
    def case(rng):
        triggers = (mutate_text(rng, r"(?:^|\s)([a-z])"),) if rng.random() < 0.2 else ()
        grammar = Grammar(gbnf=mutate_text(rng, GRAMMAR), trigger_patterns=triggers)
        start, end = rng.choices(ODD_TEXTS, k=2)
        prefill = tuple(polyglot.tokenize(start))
        budget = ThinkingBudget(
            tokens=near(rng, 3), start_tag=start, end_tags=(end,), prefill=prefill
        )
        with suppress(InvalidInputError):
            write(rng, polyglot, grammar=grammar, thinking_budget=rng.choice([None, budget]))

    fuzz(case, 300)


def test_schemas(fuzz, polyglot):
    def case(rng):
        schema = json.dumps(mutate_json(rng, SCHEMA, SCHEMA_KEYS))
        with suppress(InvalidInputError):
            write(rng, polyglot, grammar=Grammar(gbnf=schema_to_grammar(schema)))

    fuzz(case, 100)


def test_templates(fuzz, polyglot, llama_source, tmp_path):
    path = tmp_path / "fuzzed.jinja"

    def case(rng):
        source = template_path(llama_source, FAMILIES[rng.choice(list(FAMILIES))].file)
        path.write_text(mutate_text(rng, source.read_text("utf-8")), "utf-8", "replace")
        with suppress(InvalidInputError):
            ChatTemplates(polyglot, str(path)).render(Conversation(**ASKING))

    fuzz(case, 10)


def test_replies(fuzz, polyglot):
    templates = ChatTemplates(polyglot)
    parsers = {n: templates.render(Conversation(template=n, **ASKING)).parser for n in FAMILIES}

    def case(rng):
        name, family = rng.choice(list(FAMILIES.items()))
        text = mutate_text(rng, rng.choice([family.calls, family.thought or family.answer]))
        tokens = polyglot.tokenize(mutate_text(rng, text) if rng.random() < 0.2 else text)
        with suppress(InvalidInputError):
            parsers[name].parse(text, tokens, finished=rng.random() < 0.5)

    fuzz(case, 200)


def test_aligning(fuzz):
    def case(rng):
        source = bytes(rng.choices(range(rng.choice([1, 3, 200])), k=rng.randrange(200)))
        target = mutate_bytes(rng, source)
        with suppress(InvalidInputError):
            for run in align(list(source), list(target), near(rng, 9)):
                assert source[run.source : run.source_end] == target[run.target : run.target_end]

    fuzz(case, 200)


@pytest.mark.parametrize("architecture", ["llama", "gemma3", "mamba", "lfm2"])
def test_sequences(fuzz, tiny, architecture):
    model = tiny(architecture)

    def act(rng, sequence, spans, checkpoints):
        length = sequence.n_past
        start, stop = sorted(near(rng, length) for _ in range(2))
        match rng.randrange(12):
            case 0:
                moves = [Run(stop, start + near(rng, 3), near(rng, 3))] * rng.randrange(3)
                sequence.rearrange(start, moves)
            case 1:
                part = rng.choice([Part.CELLS, Part.CELLS, Part.WINDOW])
                state = sequence.save(part, start, stop)
                spans.append((state, sequence.tokens[start:stop], start, part))
            case 2 if spans:
                state, tokens, position, part = rng.choice(spans)
                target = position if part is Part.WINDOW else length
                run = Run(near(rng, 1), target + near(rng, 1), near(rng, len(tokens)))
                sequence.restore_span(
                    state[: rng.choice([None, None, stop])], tokens, position, run, part
                )
            case 3:
                checkpoints.append(sequence.save(Part.CHECKPOINT))
            case 4 if checkpoints:
                sequence.restore_checkpoint(rng.choice(checkpoints)[: rng.choice([None, stop])])
            case 5:
                sequence.ngram_draft(near(rng, 3), near(rng, 3), rng.randrange(9))
            case 6:
                sequence.drop_window(start, stop)
            case 7:
                sequence.carry_state()
            case 8:
                sequence.drop_drafts(near(rng, 2))
            case _:
                tokens = [near(rng, 3) for _ in range(rng.randrange(10))]
                context.decode([Feed(sequence, tokens, rng.randint(0, len(tokens)))])

    def case(rng):
        spans, checkpoints = [], []
        for _ in range(20):
            with suppress(KoboldishError):
                act(rng, rng.choice(context.sequences), spans, checkpoints)
        for sequence in context.sequences:  # and after all that, it still works
            sequence.rearrange(0)
            context.decode([Feed(sequence, [1, 2])])
            assert sequence.tokens.tolist() == [1, 2]
            sequence.rearrange(0)

    with Context(model, ContextOptions(size=512, batch_size=8, threads=1), 2) as context:
        fuzz(case, 10)


def test_embedding(fuzz, polyglot):
    def case(rng):
        texts = [[near(rng, 99) for _ in range(rng.randrange(9))] for _ in range(rng.randrange(40))]
        texts = texts[: rng.choice([1, 3, None])]
        with suppress(KoboldishError), EmbeddingContext(polyglot, rng.randint(1, 99), 1) as context:
            assert len(context.embed(texts)) == len(texts)

    fuzz(case, 20)

import random
import re
import threading
from array import array
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import pytest

from buildtools.source import stock_source
from koboldish.errors import InvalidInputError
from koboldish.llama.align import Run
from koboldish.llama.binding import LlamaError, call_for_bytes, lib
from koboldish.llama.context import Context, Feed
from koboldish.llama.model import Model
from koboldish.llama.options import ContextOptions, ModelOptions
from tests.support.languages import STORIES

SMALL = ContextOptions(size=512, batch_size=32, threads=1)
WORDS = "the The a I 's n't 1 2024 , . ... > </ ! é 語 🦙 _ -"
VOCABULARIES = sorted((stock_source() / "models").glob("ggml-vocab-*.gguf"))


def test_loading_and_closing_leaves_memory_flat(model_path):
    sizes = []
    for _ in range(10):
        with Model(model_path, ModelOptions(mmap=False)) as model, Context(model, SMALL) as context:
            context.decode([Feed(context.sequences[0], [1, 2, 3], outputs=1)])
        sizes.append(psutil.Process().memory_info().rss)
    assert sizes[-1] - sizes[2] < 20 << 20  # one leak would be 145 MB


def test_closing_a_model_closes_its_context(tiny):
    with Model(tiny().path) as model:
        context = Context(model, SMALL)
    with pytest.raises(LlamaError, match="closed"):
        context.decode([Feed(context.sequences[0], [1])])


def test_a_load_can_be_cancelled(tiny):
    with pytest.raises(InvalidInputError, match="cancelled"):
        Model(tiny().path, on_progress=lambda _: False)


def test_a_sequence_records_its_tokens_through_a_splice(tiny):
    with Context(tiny(), SMALL) as context:
        [sequence] = context.sequences
        context.decode([Feed(sequence, list(range(10, 20)))])
        sequence.rearrange(2, [Run(7, 3, 3), Run(3, 6, 2)])
        assert sequence.n_past == 2
        context.decode([Feed(sequence, [99])])
        assert sequence.tokens.tolist() == [10, 11, 99, 17, 18, 19, 13, 14]
        with pytest.raises(LlamaError, match="overlap"):
            sequence.rearrange(2, [Run(2, 3, 3), Run(5, 4, 2)])
        assert sequence.n_past == 0


@pytest.mark.parametrize(
    "path", VOCABULARIES, ids=lambda path: path.stem.removeprefix("ggml-vocab-")
)
def test_every_vocabulary(path):
    with Model(path, ModelOptions(vocabulary_only=True)) as model:
        assert model.tokenize("z" * 130_000)
        assert model.tokenize("x" + " " * 20_000 + "/\n" * 10_000)
        assert model.detokenize(model.tokenize("Once upon a time")[-1:]) == " time"
        assert model.detokenize(model.tokenize("one\0two")).endswith("two")
        assert model.tokenize("cut \ud83e") == model.tokenize("cut \ufffd")
        if model.adds_bos:
            text = model.piece(model.bos).decode() + "Hi"
            assert model.tokenize(text, add_bos=True).count(model.bos) == 1
        assert_tokenizes_as_llama_cpp(model, path)


def assert_tokenizes_as_llama_cpp(model, path):
    """Our cutting of long text must not show."""
    rng = random.Random(path.name)
    pieces = [model.piece(token).decode(errors="ignore") for token in sorted(model.control_tokens)]
    pieces = [*pieces[:8], *WORDS.split()]
    pieces += [model.detokenize([rng.randrange(model.vocab_size)]) for _ in range(30)]
    gaps = [" "] * 8 + ["", "", "  ", "\n", " \n", "\r\n", "\t", "\xa0"]
    for number in range(150):
        text = "".join(rng.choice(pieces) + rng.choice(gaps) for _ in range(rng.randrange(60)))
        assert_same_tokens(model, text, special=number % 3 > 0)
    for name in ("gbk Chinese", "big5 Chinese", "cp932 Japanese", "cp874 Thai"):
        clauses = re.findall(".{1,9}", STORIES[name].replace(" ", "").replace("，", "、"))
        for extras in ([], ["。\n", "「", "」", "…", "2048", *pieces[:2]]):
            assert_same_tokens(model, "".join(rng.choices(clauses + extras, k=700)), special=True)


@contextmanager
def deep_stack():
    usual = threading.stack_size(16 << 20)
    try:
        with ThreadPoolExecutor(1) as thread:
            yield thread
    finally:
        threading.stack_size(usual)


def assert_same_tokens(model, text, *, special):
    data = text.encode()
    with deep_stack() as thread:  # uncut text overflows the 2 MB that Windows gives
        arguments = lib.kb_tokenize_plainly, model.pointer, data, len(data), special
        plain = thread.submit(call_for_bytes, *arguments).result()
    assert model.tokenize(text, parse_special=special) == array("i", plain).tolist(), text

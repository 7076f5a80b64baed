"""Aligning two prompts of 128k tokens, on ordinary text and on the most repetitive."""

import random
import timeit
from argparse import Namespace
from array import array
from functools import partial

from bench.report import Table
from koboldish.llama.align import align

_LENGTH = 128 * 1024


def run(_arguments: Namespace) -> None:
    rng = random.Random(0)
    texts = {
        "varied": rng.choices(range(50_000), k=_LENGTH),
        "two tokens at random": rng.choices(range(2), k=_LENGTH),
        "one line repeated": rng.choices(range(50_000), k=16) * (_LENGTH // 16),
        "one token repeated": [7] * _LENGTH,
    }
    table = Table("Milliseconds to align 128k tokens, cut up and shuffled", "", "best of 5")
    for name, source in texts.items():
        passages = [[*source[at : at + 500], 9] for at in range(0, _LENGTH, 501)]
        rng.shuffle(passages)
        target = array("i", (token for passage in passages for token in passage))
        seconds = timeit.repeat(partial(align, array("i", source), target, 32), number=1)
        table.row(name, 1000 * min(seconds))

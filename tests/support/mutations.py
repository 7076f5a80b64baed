"""Seeded damage to good input. Starting from what is valid gets a fuzzer past the first check."""

import json
import math
import re

ODD_TEXTS = [
    *["", " ", "\n", "\r\n", "\0", "\x1b[2J", "\ufeff", "\u2028", "\ud83e", "🦊歪", "İß"],
    *["nan", "-1", "1e999", "9" * 30, "٣", "²", "true", "null", "[]", "{}", '"', "'", "\\", "%s"],
    *["<|im_end|>", "</s>", "<think>", "</think>", "<tool_call>", "{{char}}", "{{[INPUT]}}"],
    *["#", "#/", "/(/", "/a{9999}/", "(", "[^", "^$", "^(a*)*$", "*", "{0}", "{1,0}", "z" * 3000],
]
ODD_NUMBERS = [0, 1, -1, 2, 7, 255, 256, 2**31 - 1, -(2**31), 2**31, 2**63, -(2**63), 10**30]
ODD_NUMBERS += [0.5, -0.0, 1e-45, 1e6, -1e6, 1e308, math.inf, math.nan]
ODD_VALUES = [*ODD_TEXTS, *ODD_NUMBERS, None, True, False, [], [None], [[]], {}, {"": {}}]
_ODD_BYTES = [b"\0", b"\xff", b"\x80", b"\xc0\x80", b"\xff" * 4, b"\xff\xff\xff\x7f", bytes(8)]


def mutate_bytes(rng, data):
    return _splice(rng, data, lambda: rng.choice([*_ODD_BYTES, rng.randbytes(1)]))


def mutate_text(rng, text):
    """Whole words and marks move, so that most of the syntax survives."""
    words = re.findall(r"\w+|\s+|.", text)
    return "".join(_splice(rng, words, lambda: [rng.choice(ODD_TEXTS)]))


def _splice(rng, items, odd):
    for _ in range(rng.choice([1, 1, 1, 2, 5])):
        at, source = (rng.randint(0, len(items)) for _ in range(2))
        copied = items[source : source + rng.choice([1, 1, 4, 20])]
        new = rng.choice([odd(), odd(), copied, copied, copied * 40, items[:0]])
        dropped = rng.choice([0, 1, len(new), len(new), 8, len(items) * (rng.random() < 0.2)])
        items = items[:at] + new + items[at + dropped :]
    return items


def mutate_json(rng, value, keys=()):
    """A changed copy. An object may gain any of `keys`."""
    root = [_copy(value)]
    for _ in range(rng.choice([1, 1, 2, 3, 6])):
        places = list(_places(root))
        holder, key = rng.choice(places)
        old = holder[key]
        other_holder, other_key = rng.choice(places)
        new = _copy(rng.choice([rng.choice(ODD_VALUES), other_holder[other_key]]))
        if isinstance(old, dict) and keys and rng.random() < 0.8:
            old[rng.choice(keys)] = new
        elif holder is not root and rng.random() < 0.1:
            del holder[key]
        else:
            holder[key] = _of_its_kind(rng, old) if rng.random() < 0.6 else new
    return root[0]


def _of_its_kind(rng, value):
    match value:
        case bool():
            return not value
        case int() | float():
            return rng.choice(ODD_NUMBERS)
        case str():
            return mutate_text(rng, value[:5000])
        case list():
            return _copy(rng.choices(value, k=rng.choice([1, 2, 9])) if value else value)
    return [value]


def _places(holder):
    for key, child in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(child, dict | list):
            yield from _places(child)


def _copy(value):
    return json.loads(json.dumps(value))

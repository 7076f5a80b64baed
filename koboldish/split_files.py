"""A large GGUF comes in numbered parts."""

import re

SPLIT = re.compile(r"(?P<stem>.*)-\d{5}-of-(?P<count>\d{5})(?P<suffix>\.gguf)", re.IGNORECASE)


def parts_of(name: str) -> list[str]:
    """All the files of the model that the file `name` belongs to, in order."""
    split = SPLIT.fullmatch(name)
    if split is None or int(split["count"]) == 0:
        return [name]
    numbers = range(1, int(split["count"]) + 1)
    return [f"{split['stem']}-{n:05}-of-{split['count']}{split['suffix']}" for n in numbers]

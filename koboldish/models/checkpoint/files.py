"""Which files make up a checkpoint."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from koboldish.errors import InvalidInputError

CONFIG = "config.json"
TOKENIZER = "tokenizer.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
CHAT_TEMPLATE = "chat_template.jinja"
DESCRIPTIONS = (CONFIG, TOKENIZER, TOKENIZER_CONFIG, CHAT_TEMPLATE)


def weights_among(names: Iterable[str]) -> list[str]:
    # By this prefix, because some repositories also hold the same weights in another layout.
    return sorted(n for n in names if n.startswith("model") and n.endswith(".safetensors"))


def imported_name(model: str) -> str:
    return f"{model}-Q8_0.gguf"


def fingerprint(folder: Path) -> str:
    """Changes when the checkpoint does, so that a retrained model is imported again."""
    names = [*DESCRIPTIONS, *weights_among(file.name for file in folder.glob("*"))]
    stats = [(folder / name).stat() for name in names if (folder / name).is_file()]
    state = [str(folder), [(stat.st_size, stat.st_mtime_ns) for stat in stats]]
    return hashlib.sha256(json.dumps(state).encode()).hexdigest()[:12]


def read_json(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes())  # finds UTF-16 and byte-order marks by itself
    except FileNotFoundError:
        raise InvalidInputError(f"{path} is missing. Download the whole checkpoint.") from None
    except ValueError as error:
        raise InvalidInputError(f"{path} is not valid JSON ({error}). Download it again.") from None
    if not isinstance(value, dict):
        raise InvalidInputError(f"{path} is not a JSON object. Download it again.")
    return value

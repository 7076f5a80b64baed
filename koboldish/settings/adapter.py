"""KoboldCpp's adapter files: instruct tags, and defaults for a few samplers."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from koboldish.errors import InvalidInputError
from koboldish.settings.files import parse_json_object, read_json_object

log = logging.getLogger(__name__)

# What KoboldCpp falls back on, for a tag that an adapter leaves out or a model with no template.
ALPACA_TAGS = {
    "system_start": "\n### Instruction:\n",
    "system_end": "",
    "user_start": "\n### Instruction:\n",
    "user_end": "",
    "assistant_start": "\n### Response:\n",
    "assistant_end": "",
    "assistant_gen": "",
}
_DEFAULTS = ("temperature", "top_k", "top_p", "min_p", "max_length")


@dataclass(frozen=True)
class Adapter:
    tags: dict[str, str] = field(default_factory=dict)  # empty: the model's own
    defaults: dict[str, Any] = field(default_factory=dict)


def load_adapter(choice: str | dict[str, Any]) -> Adapter:
    entries = choice if isinstance(choice, dict) else _read(choice)
    tags = {name: entries[name] for name in ALPACA_TAGS if entries.get(name) is not None}
    for name, tag in tags.items():
        if not isinstance(tag, str):
            raise InvalidInputError(f"The adapter's {name} must be text. Put it in quotes.")
    defaults = {name: entries[name] for name in _DEFAULTS if name in entries}
    return Adapter(ALPACA_TAGS | tags if tags else {}, defaults)


def _read(choice: str) -> dict[str, Any]:
    if choice.lstrip().startswith("{"):
        return parse_json_object(choice, "--chatcompletionsadapter")
    path = Path(choice).expanduser()
    if path.stem.lower() in ("", "autoguess"):
        return {}
    if not path.exists() and (path.parent.name in ("", "kcpp_adapters")):
        log.warning("No adapter file %s was found, so the model's own template applies.", path.name)
        return {}
    return read_json_object(path)

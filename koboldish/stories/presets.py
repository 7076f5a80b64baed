"""Sampler presets, under the Kobold API's field names. The first is what a story starts with."""

from msgspec import Struct

from koboldish.stories.documents import Json, Mode


class Preset(Struct):
    name: str
    help: str
    values: Json


# Each preset sets all of these, so that choosing one undoes the last.
_COMMON = {"top_k": 0, "top_p": 1, "rep_pen": 1.05, "dry_multiplier": 0.8, "xtc_probability": 0}

PRESETS = (
    Preset(
        "Balanced",
        "Varied but coherent, and slow to repeat itself. Good for most stories.",
        _COMMON | {"temperature": 0.8, "min_p": 0.05},
    ),
    Preset(
        "Inventive",
        "Often passes over the obvious word. Livelier, and likelier to wander.",
        _COMMON | {"temperature": 1, "min_p": 0.04, "xtc_probability": 0.5, "xtc_threshold": 0.1},
    ),
    Preset(
        "Steady",
        "Keeps close to what is established. Good for small models.",
        _COMMON | {"temperature": 0.6, "min_p": 0.1},
    ),
    Preset(
        "Precise",
        "For questions and code, where repeating a name exactly matters.",
        _COMMON | {"temperature": 0.2, "min_p": 0.1, "rep_pen": 1, "dry_multiplier": 0},
    ),
)

DEFAULT_SAMPLING: Json = PRESETS[0].values | {
    "dry_sequence_breakers": ["\n", ":", '"', "*"],
    "dry_penalty_last_n": 0,
    "max_length": 0,
}
# What a `max_length` of 0 means. An answer ends by itself, and its reasoning needs the room.
REPLY_TOKENS = {Mode.STORY: 150, Mode.ADVENTURE: 200, Mode.CHAT: 300, Mode.INSTRUCT: 2048}

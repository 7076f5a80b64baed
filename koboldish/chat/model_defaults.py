"""The sampling that a model's makers recommend in its GGUF."""

import math
from collections.abc import Mapping

_FIELDS = {
    "temp": "temperature",
    "top_k": "top_k",
    "top_p": "top_p",
    "min_p": "min_p",
    "xtc_probability": "xtc_probability",
    "xtc_threshold": "xtc_threshold",
    "penalty_last_n": "rep_pen_range",
    "penalty_repeat": "rep_pen",
    "mirostat": "mirostat",
    "mirostat_tau": "mirostat_tau",
    "mirostat_eta": "mirostat_eta",
}
_WHOLE_CONTEXT = 2**20


def sampling_defaults(metadata: Mapping[str, str]) -> dict[str, float]:
    """The usable `general.sampling.*` values, under the names that requests use."""
    defaults: dict[str, float] = {}
    for key, field in _FIELDS.items():
        try:
            value = float(metadata[f"general.sampling.{key}"])
        except (KeyError, ValueError):
            continue
        if math.isfinite(value):
            defaults[field] = int(value) if value.is_integer() else value
    # llama.cpp gives these two ranges meanings of their own.
    if defaults.get("rep_pen_range") == 0:
        del defaults["rep_pen_range"]
        defaults.pop("rep_pen", None)
    elif defaults.get("rep_pen_range", 0) < 0:
        defaults["rep_pen_range"] = _WHOLE_CONTEXT
    return defaults

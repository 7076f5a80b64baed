"""Kobold Lite's `savedsettings`: the sampling values in it, and the secrets."""

import re

from koboldish.stories.documents import Json
from koboldish.stories.formats import loose
from koboldish.stories.formats.kobold_turns import SEPARATOR, unescape

_SECRET = re.compile(r"saved_.*|.*(api_?key|_key|password|_token)", re.IGNORECASE)
_SAME_NAME = (
    *("max_length", "temperature", "top_p", "top_k", "min_p", "top_a", "nsigma", "sampler_seed"),
    *("rep_pen", "rep_pen_range", "rep_pen_slope", "presence_penalty"),
    *("dry_multiplier", "dry_base", "dry_allowed_length", "dry_penalty_last_n"),
    *("xtc_threshold", "xtc_probability", "dynatemp_range", "dynatemp_exponent"),
    *("smoothing_factor", "smoothing_curve", "adaptive_target", "adaptive_decay"),
)
_NUMBERS = {name: name for name in _SAME_NAME} | {  # ours: Lite's
    "typical": "typ_s",
    "tfs": "tfs_s",
    "mirostat": "miro_type",
    "mirostat_tau": "miro_tau",
    "mirostat_eta": "miro_eta",
}
_JOINED = {"stop_sequence": "extrastopseq", "banned_tokens": "tokenbans"}
_PLAIN = {
    "sampler_order": "sampler_order",
    "dry_sequence_breakers": "dry_sequence_breakers",
    "logit_bias": "logitbiasdict",
}
SAMPLING_NAMES = _NUMBERS | _JOINED | _PLAIN


def without_secrets(settings: Json) -> Json:
    return {name: value for name, value in settings.items() if not _SECRET.fullmatch(name)}


def read_sampling(settings: Json) -> Json:
    numbers = {ours: loose.number(settings.get(theirs)) for ours, theirs in _NUMBERS.items()}
    sampling: Json = {name: value for name, value in numbers.items() if value is not None}
    for ours, theirs in _JOINED.items():
        if parts := list(filter(None, unescape(settings.get(theirs)).split(SEPARATOR))):
            sampling[ours] = parts
    for ours, theirs in _PLAIN.items():
        if (value := settings.get(theirs)) and isinstance(value, list | dict):
            sampling[ours] = value
    return sampling


def write_sampling(sampling: Json) -> Json:
    settings = {SAMPLING_NAMES[name]: sampling[name] for name in SAMPLING_NAMES if name in sampling}
    for theirs in settings.keys() & _JOINED.values():
        parts = map(loose.text, loose.items(settings[theirs]))
        settings[theirs] = SEPARATOR.join(parts).replace("\n", "\\n")
    return settings

"""Telling from outside whether the cache gave a prompt anything but its own KV."""

from collections.abc import Callable
from typing import Any

# Batches of other shapes round differently. Another prompt's KV moves them ten times as far.
TOLERANCE = 0.02

Post = Callable[[str, dict[str, Any]], Any]


def probe_cache(post: Post, prompt: str) -> int:
    """Compare the next token's odds with a cold reading's. Returns how many tokens were reused."""
    # As ids that fit the context: text may be cut or spelled to suit what is cached.
    ids = post("/api/extra/tokencount", {"prompt": prompt})["ids"][:400]
    body = {"prompt": ids, "max_tokens": 1, "grammar": 'root ::= "a"'}  # never half a character
    body |= {"logprobs": 20, "raw_logprobs": True}
    warm, cold = (post("/v1/completions", body | {"reuse": reuse}) for reuse in ("exact", "off"))
    if warm["model"] != cold["model"] or not (_odds(warm) and _odds(cold)):
        return 0  # a switch of models came between them
    distance = max(abs(a - b) for a, b in zip(_odds(warm), _odds(cold), strict=False))
    assert distance < TOLERANCE, f"the cache moved a log-probability by {distance:.3f}"
    return int(warm["usage"]["prompt_tokens_details"]["cached_tokens"])


def _odds(reply: Any) -> list[float]:
    rows = (reply["choices"][0]["logprobs"] or {}).get("top_logprobs") or [{}]
    # Bytes that are no whole character all print alike, so some rivals may share a key.
    return sorted((odds for text, odds in rows[0].items() if text.isascii()), reverse=True)[:8]

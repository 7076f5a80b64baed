"""Where a reply that is running out of tokens can stop without breaking off."""

import re

_LEAST_TOKENS = 32
_LAST_STRETCH = 40  # tokens: room for a long sentence
_CLOSERS = "\"'”’*_)\\]」』"
_ENDED = re.compile(rf"(?<!\b[A-Z])(?<!\b[MD][rs])(?<!\bMrs)(?<!\bSt)[.!?…][{_CLOSERS}]*\Z")
_ENDED_UNSPACED = re.compile(rf"[。！？][{_CLOSERS}]*\Z")
_GOES_ON_UNSPACED = re.compile(rf"[。！？{_CLOSERS}]")


def last_stretch(reply_tokens: int) -> int:
    """After how many tokens a reply stops at the first sentence end."""
    return max(_LEAST_TOKENS, reply_tokens - _LAST_STRETCH)


def sentence_ends(before: str, after: str) -> bool:
    """Whether one ends between two texts, outside any quotation or *action*."""
    text = before.rstrip()
    following = before[len(text) :] + after
    line = text.rpartition("\n")[2]
    if not after or _is_open(line):
        return False
    if _ENDED_UNSPACED.search(line):
        return not _GOES_ON_UNSPACED.match(following)
    word = following.lstrip(" ")[:1]
    apart = following[0].isspace() and bool(word) and not word.islower()
    return apart and bool(_ENDED.search(line))


def _is_open(line: str) -> bool:
    unpaired = any(line.count(mark) % 2 for mark in '"*')
    return unpaired or any(line.rfind(left) > line.rfind(right) for left, right in ("“”", "「」"))

"""Compares text whatever its case, spacing, width, accents and punctuation."""

import re
import unicodedata
from itertools import accumulate

_TOKEN = re.compile(r"[a-z]+|\d+|[^\W\d_a-z]")
_ACCENT = re.compile("[\u0300-\u036f]")
# A key this long is unlikely to turn up inside another word or number by chance.
_LONG_TEXT, _LONG_NUMBER = 8, 5


def tokens(text: str) -> list[str]:
    """Runs of Latin letters, runs of digits, and other scripts' letters one by one."""
    return _TOKEN.findall(_ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold()))


def key_of(text: str) -> str:
    return "".join(tokens(text))


class Haystack:
    def __init__(self, text: str) -> None:
        parts = tokens(text)
        self.flat = "".join(parts)
        self._edges = {0, *accumulate(map(len, parts))}

    def holds(self, key: str) -> bool:
        start = self.flat.find(key)
        is_round = key.isdigit() and len(key.rstrip("0")) < 3  # 15000 isn't in 150000
        if len(key) >= (_LONG_NUMBER if key.isdigit() else _LONG_TEXT) and not is_round:
            return start >= 0
        return self._holds_whole(key, start)

    def holds_whole(self, key: str) -> bool:
        return self._holds_whole(key, self.flat.find(key))

    def _holds_whole(self, key: str, start: int) -> bool:
        while start >= 0 and not (start in self._edges and start + len(key) in self._edges):
            start = self.flat.find(key, start + 1)
        return start >= 0

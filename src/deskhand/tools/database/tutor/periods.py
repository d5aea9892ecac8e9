"""The quarters, halves and months that a question names, as ranges of days."""

import re
from collections.abc import Iterator
from typing import NamedTuple

YEAR = re.compile(r"(?<![\d,.])(?:19|20)\d\d(?![\d%]|[,.]\d)")

_ORDINALS = {"first": 1, "second": 2, "third": 3, "fourth": 4, "last": 0, "final": 0}
_ORDINALS |= {"一": 1, "二": 2, "三": 3, "四": 4, "上": 1, "下": 2}
_MONTHS = "January February March April May June July August September October November December"
_ORDINAL = rf"{'|'.join(word for word in _ORDINALS if word.isascii())}|[1-4](?=st|nd|rd|th)"
_PERIOD = re.compile(
    rf"\b(?i:(?P<quarter>{_ORDINAL})(?:st|nd|rd|th)? quarter)|(?<![A-Za-z])[Qq](?P<q>[1-4])(?!\d)"
    rf"|第?(?P<season>[一二三四1-4])季度"
    rf"|\b(?i:(?P<half>{_ORDINAL})(?:st|nd)? half)|(?P<side>[上下])半年"
    rf"|(?<!\d )(?<!\dth )\b(?P<name>{'|'.join(_MONTHS.split())})\b(?! \d\d?(?!\d))"
    r"|(?<!\d)(?P<month>1[0-2]|0?[1-9])月(?!\d)"
)


class Period(NamedTuple):
    """`end` is the day after the last."""

    words: str
    start: str
    end: str


def periods(question: str) -> Iterator[Period]:
    """Each takes the year nearest to it. With no year in the question, there are none."""
    years = list(YEAR.finditer(question))
    for match in _PERIOD.finditer(question) if years else ():
        # Chinese puts the year first, and English last.
        side = [y for y in years if (y.start() > match.start()) == match[0].isascii()] or years
        gaps = {max(y.start() - match.end(), match.start() - y.end()): y for y in side}
        year, kind = int(gaps[min(gaps)][0]), match.lastgroup or ""
        length = {"name": 1, "month": 1, "half": 6, "side": 6}.get(kind, 3)
        place = _number(match[kind]) or 12 // length
        if (after := place * length) <= 12:
            start, end = after - length + 1, after % 12 + 1
            yield Period(match[0], f"{year}-{start:02}-01", f"{year + after // 12}-{end:02}-01")


def _number(word: str) -> int:
    if word.isdigit():
        return int(word)
    return _MONTHS.split().index(word) + 1 if word in _MONTHS else _ORDINALS[word.lower()]

"""Reads amounts that aren't written as one run of digits: 6.2 million, 两万八, 73 450."""

import re
from collections.abc import Iterator
from decimal import Decimal

_SCALES = {"k": 3, "thousand": 3, "w": 4, "m": 6, "million": 6, "bn": 9, "billion": 9}
_DIGITS = r"\d{1,20}(?:\.\d{1,20})?"
_SCALED = re.compile(rf"(?ai)(?<![\d.])({_DIGITS}) ?({'|'.join(_SCALES)})(?![a-z])")
_GROUPED = re.compile(r"(?a)(?<![\d.])(\d{1,3}(?:[ .']\d{3}){1,6})(?:,(\d\d?))?(?!\d)")

_HANZI = dict(zip("零一二两三四五六七八九", (0, 1, 2, 2, 3, 4, 5, 6, 7, 8, 9), strict=True))
_HANZI_UNITS = {"十": 10, "百": 100, "千": 1000, "万": 10**4, "亿": 10**8}
_HANZI_DIGIT = rf"(?:{_DIGITS}|[{''.join(_HANZI)}])"
_CHINESE = re.compile(
    rf"(?a)(?<![\d.])(?:零?(?:{_HANZI_DIGIT} ?[十百千万亿]{{1,2}}|十万?)){{1,12}}零?{_HANZI_DIGIT}?"
)

_ONES = (  # noqa: SIM905
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
).split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()  # noqa: SIM905
_WORDS = {w: n for n, w in enumerate(_ONES)} | {w: 10 * n for n, w in enumerate(_TENS, 2)}
_WORD_UNITS = {"hundred": 100, "thousand": 1000, "million": 10**6, "billion": 10**9}
_ENGLISH = re.compile(
    rf"(?ai)\b(?:{'|'.join(_WORDS)})"
    rf"(?:[ ,-]{{1,2}}(?:and )?(?:{'|'.join(_WORDS | _WORD_UNITS)})\b){{1,20}}"
)


def amounts(text: str) -> Iterator[str]:
    """Each one in plain digits."""
    for number, scale in _SCALED.findall(text):
        yield _plain(Decimal(number).scaleb(_SCALES[scale.lower()]))
    for whole, fraction in _GROUPED.findall(text):
        yield re.sub(r"\D", "", whole) + (f".{fraction}" if fraction else "")
    if re.search("[千万亿]", text):
        yield from map(_chinese, _CHINESE.findall(text))
    if any(unit in text.lower() for unit in ("hundred", "thousand", "illion")):
        for phrase in _ENGLISH.findall(text):
            yield _total(re.findall("[a-z]+", phrase.lower().replace(" and ", " ")), 1000)


def _chinese(written: str) -> str:
    parts = re.findall(rf"{_DIGITS}|\S", written)
    if len(parts) > 2 and parts[-2] in _HANZI_UNITS and len(parts[-1]) == 1:
        # 两万八 leaves its last unit unsaid.
        unsaid = {"百": "十", "千": "百", "万": "千", "亿": "千万"}.get(parts[-2], "")
        parts += "" if parts[-1] in _HANZI_UNITS else unsaid
    return _total(parts, 10**4)


def _total(parts: list[str], group_unit: int) -> str:
    """A unit of `group_unit` or more multiplies the whole group before it."""
    total = group = digit = Decimal(0)
    for part in parts:
        unit = _HANZI_UNITS.get(part) or _WORD_UNITS.get(part)
        if unit is None:
            digit += Decimal(_HANZI.get(part, _WORDS.get(part, part)))
        elif unit < group_unit:
            group, digit = group + (digit or 1) * unit, Decimal(0)
        else:
            total = total * (unit if total < unit else 1) + (group + digit) * unit
            group = digit = Decimal(0)
    return _plain(total + group + digit)


def _plain(number: Decimal) -> str:
    return f"{number.normalize():f}"

"""Finds the numbers that a call's text holds, and the dates that its SQL fixes."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from deskhand.core.evidence.reading import Amount, read

# In code, a comma parts two numbers and a-5 is a subtraction, so prose's reader isn't enough.
_NUMBER = re.compile(r"(?<![\w.])\d{1,400}(?:\.\d+)?(?:[eE][-+]?\d{1,3})?(?![\w.])", re.ASCII)
# What comes before a number that shapes a result, and is no part of the data.
_SHAPING = re.compile(
    r"(?:\b(?:limit|offset|top|first|(?:group|order)\s+by(?:\s+\d+\s*(?:asc|desc)?\s*,)*)\s*"
    r"|\b(?:head|tail|nlargest|nsmallest|round)\(\s*(?=\d\d?[,)])|[\w\])]\[[-:\d]*"
    r"|\b(?:axis|indent|ddof|decimals)\s*=\s*|(?:\*\*|\^)\s*(?=\d\b))(?=\d+\W?\Z)",
    re.IGNORECASE,
)
_DECIMAL_PLACES = re.compile(r"\bround\s*\(.*,\s*\d\)\Z", re.IGNORECASE | re.DOTALL)
_COMPARED = re.compile(r"(\w+)[\"'`\]]*\s*(?:[=<>!]+|\bin\s*\([\d\s,]*)\s*\Z", re.IGNORECASE)
_DATE = r"(?:19|20)\d\d[-/](?:\d\d?(?:[-/]\d\d?)?|Q[1-4])|\d\d?/\d\d?/(?:19|20)\d\d"
_FIXED_DATE = re.compile(
    rf"(?<![\w-])(?P<date>{_DATE})(?!\d)|'(?P<quoted>(?:19|20)\d\d)(?:[01]\d(?:[0-3]\d)?)?[-%年']"
    r"|(?:(?:year|yr\b|年|%Y)(?:(?!\b(?:and|or|where)\b).){0,40}?(?:[=<>(]|between)|date\()\s*"
    r"(?P<year>(?:19|20)\d\d)(?![\d.-])",
    re.IGNORECASE,
)
_LOOK_BACK = 120


@dataclass(frozen=True, slots=True)
class Literal:
    """A number at `text[start:end]`, without its sign. `column` is what it is compared with."""

    start: int
    end: int
    value: Decimal
    place: int
    column: str = ""
    is_plain: bool = True


def literals(text: str) -> Iterator[Literal]:
    """5,330 is given whole first, and then as 5 and 330."""
    moments = []
    for found in read(text):
        if not isinstance(found, Amount):
            moments.append(range(found.start, found.end))
        elif found.scale or re.fullmatch(r"\D?\d+(,\d{3})+(\.\d+)?", text[found.start : found.end]):
            yield Literal(found.start, found.end, abs(found.value), found.place, is_plain=False)
    for match in _NUMBER.finditer(text):
        start, end = match.span()
        around = text[max(start - _LOOK_BACK, 0) : end + 1]
        is_shaping = _SHAPING.search(around) or _DECIMAL_PLACES.search(around)
        if is_shaping or any(start in moment for moment in moments):
            continue
        value, column = (
            Decimal(match[0]),
            _COMPARED.search(text[max(start - _LOOK_BACK, 0) : start]),
        )
        yield Literal(
            start, end, value, int(value.as_tuple().exponent), column[1] if column else ""
        )


def fixed_dates(arguments: Mapping[str, Any]) -> list[str]:
    sql, parameters = arguments.get("sql"), arguments.get("parameters")
    if not isinstance(sql, str):
        return []
    values = parameters if isinstance(parameters, list) else []
    text = "\n".join([sql, *(f"'{value}'" for value in values if isinstance(value, str))])
    text = re.sub(f"'(?={_DATE})", " ", text)
    found = (m["date"] or m["year"] or m[0].strip("'%-年") for m in _FIXED_DATE.finditer(text))
    return list(dict.fromkeys(found))

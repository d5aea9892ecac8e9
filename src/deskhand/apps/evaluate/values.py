"""An expected value, and whether a figure is an honest way to say it."""

import datetime
import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal

from deskhand.core.cells import spelt
from deskhand.core.evidence.claims import Claim
from deskhand.core.evidence.matching import YEARS
from deskhand.core.evidence.moments import Moment, vaguer
from deskhand.core.evidence.reading import Amount, read

_MIDNIGHT = re.compile(r"(?<=\d)[ T]00:00:00(?:\.0+)?(?:Z|\+00:00)?\Z")
_MARKS = str.maketrans("’‘“”–—_", "''\"\"-- ", "*`")


@dataclass(frozen=True, slots=True)
class Value:
    """A number, a date, or a date and a time, in `figures`. With none, it is plain text."""

    text: str
    figures: tuple[Amount | Moment, ...] = ()


def value_of(cell: object) -> Value:
    text = text_of(cell)
    found = read(text) if len(text) < 100 and not re.fullmatch(r"0\d+", text) else []
    rest = "".join(c for at, c in enumerate(text) if not any(f.start <= at < f.end for f in found))
    is_figure = len(found) == 1 or all(isinstance(each, Moment) for each in found)
    is_word = text.isascii() and not re.search(r"\d", text)  # "One" may be a title
    is_whole = is_figure and not is_word and not rest.strip(" ,元$€£")
    return Value(text, tuple(found) if is_whole else ())


def text_of(cell: object) -> str:
    text = cell.isoformat(" ") if isinstance(cell, datetime.datetime) else spelt(cell)
    return _MIDNIGHT.sub("", text.strip())


def folded(text: str) -> str:
    """Without case, accents, emphasis or doubled spaces."""
    letters = unicodedata.normalize("NFKD", text.translate(_MARKS)).casefold()
    return " ".join(re.sub("[\u0300-\u036f]", "", letters).split())


def digits(number: Decimal) -> int:
    return len(number.as_tuple().digits)


def says(claim: Claim, figure: Amount | Moment, question: str = "") -> bool:
    stated = claim.stated
    if isinstance(figure, Moment):
        return isinstance(stated, Moment) and _is_then(stated, figure, question)
    if isinstance(stated, Moment):
        is_year = figure.is_bare and int(figure.value) in YEARS
        return is_year and any(when[:2] == ("date", int(figure.value)) for when in stated.readings)
    return any(_is_amount(claim, each, figure) for each in (stated, stated.other) if each)


def _is_then(stated: Moment, figure: Moment, question: str) -> bool:
    for kind, first, second, third in stated.readings:
        for wanted in figure.readings:
            is_understood = kind == "date" and first is None and str(wanted[1]) in question
            if wanted in vaguer((kind, wanted[1] if is_understood else first, second, third)):
                return True
            if kind == "time" and (kind, first, second, third or 0) == wanted:
                return True
    return False


def _is_amount(claim: Claim, stated: Amount, figure: Amount) -> bool:
    is_negative = figure.value < 0
    if (stated.value < 0) != is_negative and not (is_negative and claim.may_drop_its_sign):
        return False
    size, (low, high) = abs(stated.value), claim.span_of(stated)
    shifts = [0]
    if stated.is_percent and not figure.is_percent:
        shifts = [] if figure.is_money else [0, 2]
    elif figure.is_percent and not stated.is_percent and stated.place < 0:
        shifts = [0, -2]
    for shift in shifts:
        wanted = abs(figure.value).scaleb(shift)
        if size == wanted:
            return True
        # One digit is too rough, and a count is exact unless it is said as "1.2 million".
        is_count = wanted == wanted.to_integral_value() and stated.place == 0
        shown = digits(size.normalize() if stated.place == 0 else size)
        is_near = abs(size - wanted) <= Decimal("0.5") and size >= 10
        if low <= wanted <= high and not is_count and (shown >= 2 or is_near):
            return True
        # The expected value may be the rounded one.
        half = Decimal(5).scaleb(figure.place + shift - 1)
        is_finer = stated.place < figure.place + shift and (figure.place < 0 or figure.scale > 0)
        if is_finer and digits(figure.value) >= 2 and abs(size - wanted) <= half:
            return True
    return False

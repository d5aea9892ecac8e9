"""What the model was told before any step: the user's words, instructions, notes and the date."""

import datetime
import re
from collections.abc import Iterator
from decimal import Decimal

from deskhand.core.evidence.moments import MONTH_NAME, MONTHS, When
from deskhand.core.evidence.numerals import in_digits

# The words that make a day near today one that was given, and how many days away it is.
_NEAR_DAYS = ((r"yesterday|昨[天日]", -1), (r"tomorrow|明[天日]", 1), ("前天", -2), ("后天", 2))
_DISCOUNT = re.compile(r"(?<![\d.])(\d(?:\.?\d)?|[一二三四五六七八九]{1,2}) ?折")


def days_meant(question: str, today: datetime.date) -> Iterator[When]:
    yield "date", today.year, today.month, today.day
    question = question.lower()
    for words, days in _NEAR_DAYS:
        if re.search(words, question):
            day = today + datetime.timedelta(days)
            yield "date", day.year, day.month, day.day
    for words, years in (("last year|去年", -1), ("next year|明年", 1), ("前年", -2)):
        if re.search(words, question):
            yield "date", today.year + years, None, None
    for words, months in (("last month|上个?月", -1), ("next month|下个?月", 1)):
        if re.search(words, question):
            year, month = divmod(today.year * 12 + today.month - 1 + months, 12)
            yield "date", year, month + 1, None


def months_named(text: str) -> Iterator[int]:
    return (MONTHS[name[:3].lower()] for name in re.findall(rf"\b{MONTH_NAME}", text))


def ordinals(text: str) -> Iterator[Decimal]:
    return map(Decimal, re.findall(r"\b(\d{1,12})(?:st|nd|rd|th)\b", text))


def discounts(text: str) -> Iterator[Decimal]:
    """八折 and 8.5折 as percentages: 80 and 85, and the 20 and 15 that they take off."""
    for written in _DISCOUNT.findall(text):
        paid = Decimal(in_digits(written).replace(".", "").ljust(2, "0"))
        yield from (paid, 100 - paid)

"""Writes a new value the way that an answer wrote the old one."""

import re
from decimal import Decimal

from deskhand.apps.replay.facts import Fact, rounded, rounds_to
from deskhand.core.evidence.reading import Amount, narrowed

_PLAIN = re.compile(r"(\D*)(\d+(?:,\d{3})*(?:\.\d+)?)(\D*)")
_MORE_PLACES = 2


def power_between(fact: Fact, amount: Amount) -> int | None:
    """The power of ten that turns the fact into the figure, if the figure may be that fact."""
    if not isinstance(fact.old, Decimal):
        return None
    place = amount.place
    if not place and len(digits := amount.value.normalize().as_tuple().digits) > 1:
        place = len(amount.value.as_tuple().digits) - len(digits)  # 5,300 for 5,330
    powers = (0, 2) if amount.is_percent else (0,)
    return next((p for p in powers if rounds_to(fact.old.scaleb(p), amount.value, place)), None)


def respelt(text: str, amount: Amount, fact: Fact) -> str | None:
    """None where the words around the figure may no longer hold, as when its sign has changed."""
    power, old, new = power_between(fact, amount), fact.old, fact.new
    if fact.is_same:
        return text
    match = _PLAIN.fullmatch(narrowed(text))
    if power is None or not (match and isinstance(old, Decimal) and isinstance(new, Decimal)):
        return None
    if old.compare(0) != new.compare(0) or (written := Decimal(match[2].replace(",", ""))) == 0:
        return None
    power -= amount.value.adjusted() - written.adjusted()  # for a word such as "million"
    before, after = old.copy_abs().scaleb(power), new.copy_abs().scaleb(power)
    place = int(written.as_tuple().exponent)
    if before == written and rounded(after, place) != after:  # an exact figure stays exact
        place = max(int(after.normalize().as_tuple().exponent), min(place, -_MORE_PLACES))
    if not (value := rounded(after, place)):
        return None
    is_grouped = "," in match[2]
    return f"{text[: match.start(2)]}{value:{',' * is_grouped}f}{text[match.end(2) :]}"

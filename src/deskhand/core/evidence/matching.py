"""Decides which fact, if any, a figure is an honest spelling of."""

from collections.abc import Iterator
from decimal import Decimal

from deskhand.core.evidence.claims import Claim
from deskhand.core.evidence.facts import Fact, Facts, Role
from deskhand.core.evidence.moments import Moment
from deskhand.core.evidence.reading import Amount

YEARS = range(1600, 2200)

_COUNTS = (Role.ROWS, Role.LIMITED_ROWS, Role.SHOWN_ROWS)
_MOST_SELECTED = 50


def best_fact(claim: Claim, facts: Facts) -> Fact | None:
    """An exact match comes first, then a result, then a cell whose row the sentence names."""
    sentence = f"{claim.before} {claim.after}".lower()

    def merit(candidate: tuple[bool, Fact]) -> tuple[object, ...]:
        is_exact, fact = candidate
        named = sum(label in sentence for label in fact.labels)
        is_bound = fact.role is Role.GIVEN and claim.is_bound
        return is_exact, is_bound, fact.role, named, fact.source.order, fact.row is not None

    if isinstance(claim.stated, Moment):
        candidates = [(True, fact) for fact in _of_moment(claim, claim.stated, facts)]
    else:
        readings = filter(None, (claim.stated, claim.stated.other))
        candidates = [each for amount in readings for each in _of_amount(claim, amount, facts)]
    return max(candidates, key=merit)[1] if candidates else None


def _of_moment(claim: Claim, moment: Moment, facts: Facts) -> Iterator[Fact]:
    for kind, year, month, day in moment.readings:
        is_period = kind == "date" and day is None
        for fact in facts.at((kind, year, month, day)):
            if fact.role is not Role.BOUND or is_period or claim.is_bound:
                yield fact
        # A result may give the month or the day alone, and its filter the year.
        if (kind == "date" and year and month and facts.at((kind, year, None, None))) or (
            kind == "date" and not year
        ):
            yield from facts.at(("yearless", None, month, day))
        elif kind == "time" and not month:
            hours = facts.between(Decimal(year or 0), Decimal(year or 0))
            yield from (fact for _, fact in hours if "hour" in fact.source.vocabulary)


def _of_amount(claim: Claim, amount: Amount, facts: Facts) -> Iterator[tuple[bool, Fact]]:
    size, (low, high) = abs(amount.value), claim.span_of(amount)
    for found, fact in facts.between(low, high):
        is_possible = fact.may_be_percent if amount.is_percent else True
        if is_possible and _fits(claim, amount, fact, found == size):
            yield found == size, fact
    shift = -2 if amount.is_percent else 2
    if amount.is_percent or (amount.place < 0 and not amount.is_money):
        for found, fact in facts.between(low.scaleb(shift), high.scaleb(shift)):
            is_possible = fact.may_be_ratio if amount.is_percent else fact.is_percent
            if is_possible and _fits(claim, amount, fact, found == size.scaleb(shift)):
                yield found == size.scaleb(shift), fact
    if not amount.is_bare:
        return
    is_year = amount.end - amount.start == 4 and int(amount.value) in YEARS and claim.may_be_a_year
    if is_year:
        yield from ((True, fact) for fact in facts.at(("date", int(size), None, None)))
    if claim.is_selection and size <= _MOST_SELECTED:  # the top 3 of 5 rows
        longer = facts.between(size, Decimal(_MOST_SELECTED))
        yield from ((False, fact) for _, fact in longer if fact.role in _COUNTS)


def _fits(claim: Claim, amount: Amount, fact: Fact, is_exact: bool) -> bool:
    if fact.role is Role.OPERAND:
        return is_exact and claim.is_in_a_formula
    if fact.is_negative != (amount.value < 0) and not (
        fact.is_negative and claim.may_drop_its_sign
    ):
        return False
    if fact.role in (Role.VALUE, Role.GIVEN):
        return True
    if fact.role is Role.BOUND:
        return is_exact and claim.is_bound
    if not (is_exact and amount.is_bare):
        return False
    if fact.role is Role.KEY:
        return claim.names_a_thing(fact.source.vocabulary)
    if fact.role is Role.SHOWN_ROWS:
        return claim.is_selection or claim.is_at_least
    return fact.role is Role.ROWS or not claim.is_of_the_whole

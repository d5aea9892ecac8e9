"""Checks that an answer says what its right query returned."""

import bisect
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

from deskhand.apps.evaluate.statements import Statement
from deskhand.apps.evaluate.tables import Gold, Rows, plain
from deskhand.apps.evaluate.values import folded, says, value_of
from deskhand.core.evidence.claims import Claim
from deskhand.core.evidence.reading import Amount, read
from deskhand.core.results import Step

_LONGEST_NAME = 80
_ROWS_SEEN = 200


def contradiction(statement: Statement, gold: Gold, rows: Rows, steps: Sequence[Step]) -> str:
    """`rows` is the result that matched, with its extra columns. Empty if the answer agrees."""
    numbers = {*_numbers_in(rows), Decimal(len(rows)), *map(_total, zip(*rows, strict=True))}
    for step in (step for step in steps if step.ok):
        numbers |= {each.value for each in read(step.text) if isinstance(each, Amount)}
    known, cells = _Numbers(numbers), _Numbers(_numbers_in(gold.rows))
    for sentence in statement.sentences:
        claims = statement.own_amounts([sentence])
        if any(map(cells.hold, claims)):  # a share or a gap may be worked out beside a cell
            claims = [c for c in claims if isinstance(c.stated, Amount) and not c.stated.is_percent]
            claims = claims if len(rows) > 1 else []
        for claim in claims:
            is_in_words = isinstance(claim.stated, Amount) and claim.stated.in_words
            if not (known.hold(claim) or claim.is_selection or claim.is_bound or is_in_words):
                return f"{statement.spelling(claim)} isn't in the result."
    if all(cell is None for row in gold.rows for cell in row):
        is_zero = not statement.fault([[value_of(0)]])
        return "" if is_zero or statement.says_nothing_was_found() else "The result is empty."
    return _of_one_row(statement, gold) if len(rows) == 1 else _of_rows(statement, rows)


def _of_one_row(statement: Statement, gold: Gold) -> str:
    cells = [cell for cell in gold.rows[0] if cell is not None and cell != ""]
    values = [value_of(cell) for cell in cells if not isinstance(cell, bool)]
    asked = folded(statement.question)
    names = [value for value in values if not value.figures and folded(value.text) not in asked]
    figures = [value for value in values if value.figures]
    if names:  # "Which sold most?" is answered without the figure that it was ranked by
        faults = [statement.fault([[name]], beside=values) for name in names]
        return faults[0] if all(faults) else ""
    return statement.fault([[figure] for figure in figures] or [values]) if values else ""


def _of_rows(statement: Statement, rows: Rows) -> str:
    labelled: dict[str, list[Decimal]] = {}
    for row in rows:
        for cell in map(plain, row):
            if (
                isinstance(cell, str)
                and 0 < len(cell) <= _LONGEST_NAME
                and statement.mentions(cell)
            ):
                labelled.setdefault(folded(cell), []).extend(_numbers_in([row]))
    own = {name: _Numbers(numbers) for name, numbers in labelled.items()}
    cells, count = _Numbers(_numbers_in(rows)), _Numbers([Decimal(len(rows))])
    for sentence in statement.sentences:
        named = [name for name in own if name in folded(sentence.text)]
        claims = statement.own_amounts([sentence]) if named else []
        quoted = [c for c in claims if cells.hold(c) and not (count.hold(c) or c.is_bound)]
        # A sentence puts each figure after its name, or each before it.
        misplaced = [
            [c for c in quoted if not any(own[n].hold(c) for n in _nearest(c, named, is_after))]
            for is_after in (True, False)
        ]
        if all(misplaced) and not _is_in_turn(quoted, named, own):
            return f"{statement.spelling(misplaced[0][0])} belongs to another row."
    has_figures = bool(statement.own_amounts()) or any(
        says(claim, figure, statement.question)
        for sentence in statement.sentences
        for claim in sentence.claims
        for row in rows[:_ROWS_SEEN]
        for cell in row
        for figure in value_of(cell).figures
    )
    return "" if labelled or has_figures else "The answer states nothing of the result."


def _is_in_turn(
    claims: Sequence[Claim], names: Sequence[str], own: Mapping[str, "_Numbers"]
) -> bool:
    """As in "A and B sold 3 and 5"."""
    names = sorted(names, key=folded(claims[0].before).find)
    return (
        len(names) == len(claims)
        and all(own[n].hold(c) for n, c in zip(names, claims, strict=True))
        and all(name in folded(claims[0].before) for name in names)
    )


def _nearest(claim: Claim, names: Sequence[str], is_after: bool) -> Sequence[str]:
    """The name that the figure follows, or that follows it. With none on that side, any."""
    side = folded(claim.before if is_after else claim.after)
    gaps = {n: len(side.rpartition(n)[2]) if is_after else side.find(n) for n in names if n in side}
    return [name for name, gap in gaps.items() if gap == min(gaps.values())] or names


def _numbers_in(rows: Rows) -> list[Decimal]:
    return [cell for row in rows for cell in map(plain, row) if isinstance(cell, Decimal)]


class _Numbers:
    def __init__(self, numbers: Iterable[Decimal]) -> None:
        self._sorted = sorted(set(numbers), key=abs)

    def hold(self, claim: Claim) -> bool:
        stated = claim.stated
        if not isinstance(stated, Amount):
            return False
        for size in (abs(each.value) for each in (stated, stated.other) if each):
            for target in (size, size / 100):
                at = bisect.bisect_left(self._sorted, target, key=abs)
                for number in self._sorted[max(at - 2, 0) : at + 2]:
                    place = min(int(number.as_tuple().exponent), 0)
                    if says(claim, Amount(0, 0, number, place)):
                        return True
        return False


def _total(column: Sequence[object]) -> Decimal:
    return sum(_numbers_in([column]), Decimal(0))

"""Checks that an answer says what its right query returned."""

import bisect
from collections.abc import Iterable, Sequence
from decimal import Decimal

from deskhand.apps.evaluate.statements import Statement
from deskhand.apps.evaluate.tables import Gold, Rows, plain
from deskhand.apps.evaluate.values import folded, says, value_of
from deskhand.core.evidence.claims import Claim
from deskhand.core.evidence.reading import Amount, read
from deskhand.core.results import Step

_LONGEST_NAME = 80


def contradiction(statement: Statement, gold: Gold, rows: Rows, steps: Sequence[Step]) -> str:
    """`rows` is the result that matched, with its extra columns. Empty if the answer agrees."""
    if not rows or all(cell is None for row in gold.rows for cell in row):
        is_zero = not statement.fault([[value_of(0)]])
        return "" if is_zero or statement.says_nothing_was_found() else "The result is empty."
    numbers = {cell for row in rows for cell in map(plain, row) if isinstance(cell, Decimal)}
    numbers |= {Decimal(len(rows)), *map(_total, zip(*rows, strict=True))}
    for step in (step for step in steps if step.ok):
        numbers |= {each.value for each in read(step.text) if isinstance(each, Amount)}
    known = _Numbers(numbers)
    for claim in statement.own_amounts():
        is_small_count = isinstance(claim.stated, Amount) and claim.stated.in_words
        if not (known.hold(claim) or claim.is_selection or claim.is_bound or is_small_count):
            return f"{_text(statement, claim)} isn't in the result."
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
    text = folded(statement.text)
    labelled: dict[str, list[Sequence[object]]] = {}
    for row in rows:
        for cell in map(plain, row):
            is_name = isinstance(cell, str) and 0 < len(cell) <= _LONGEST_NAME
            if is_name and folded(str(cell)) in text and statement.mentions(str(cell)):
                labelled.setdefault(folded(str(cell)), []).append(row)
    cells = _Numbers(c for row in rows for c in map(plain, row) if isinstance(c, Decimal))
    for sentence in statement.sentences:
        named = [
            r for name, each in labelled.items() if name in folded(sentence.text) for r in each
        ]
        own = _Numbers(c for row in named for c in map(plain, row) if isinstance(c, Decimal))
        quoted = [claim for claim in statement.own_amounts([sentence]) if cells.hold(claim)]
        quoted = [c for c in quoted if not _Numbers([Decimal(len(rows))]).hold(c)]
        if named and quoted and not any(own.hold(claim) for claim in quoted):
            return f"{_text(statement, quoted[0])} belongs to another row."
    has_figures = any(sentence.claims for sentence in statement.sentences)
    return "" if labelled or has_figures else "The answer states nothing of the result."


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


def _total(column: Iterable[object]) -> Decimal:
    return sum((cell for cell in map(plain, column) if isinstance(cell, Decimal)), Decimal(0))


def _text(statement: Statement, claim: Claim) -> str:
    return statement.text[claim.stated.start : claim.stated.end]

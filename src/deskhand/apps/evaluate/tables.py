"""Compares a query's whole result with the gold one."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from deskhand.apps.evaluate.values import text_of

Rows = Sequence[Sequence[Any]]
Cell = Decimal | str | None

_NUMBER = re.compile(r"-?\d{1,40}(?:\.\d{1,40})?(?:[eE][-+]?\d{1,3})?")
_NOISE = Decimal("1e-7")
# Rounding can change how rows sort, so this many may be paired off one by one.
_MOST_UNPAIRED = 300
_MOST_TRIES = 2000


@dataclass(frozen=True, slots=True)
class Gold:
    """`order` has the columns whose values must come in the same sequence. Ties are free."""

    rows: Rows
    order: tuple[int, ...] = ()


def gold_of(sql: str, columns: Sequence[str], rows: Rows) -> Gold:
    import sqlglot
    from sqlglot import exp

    everything = tuple(range(len(columns)))
    for dialect in ("duckdb", "sqlite", "postgres", "mysql"):
        try:
            query = sqlglot.parse_one(sql, read=dialect)
            break
        except sqlglot.errors.SqlglotError:
            continue
    else:
        return Gold(rows, everything if re.search(r"(?i)\border\s+by\b", sql) else ())
    order = query.args.get("order") or query.unnest().args.get("order")
    names = [name.lower() for name in columns]
    selected = [each.unalias() for each in getattr(query, "selects", ())]
    places = []
    for key in (each.this for each in (order.expressions if order else ())):
        if key.is_int:
            places.append(int(key.name) - 1)
        elif isinstance(key, exp.Column) and not key.table and key.name.lower() in names:
            places.append(names.index(key.name.lower()))
        elif key in selected and len(selected) == len(columns):
            places.append(selected.index(key))
        else:  # sorted by something that isn't shown, so ties can't be seen
            return Gold(rows, everything)
    return Gold(rows, tuple(places))


def difference(gold: Gold, rows: Rows) -> str:
    """Empty if some of the columns, in some order, hold the gold result."""
    if len(rows) != len(gold.rows):
        return f"has {len(rows):,} row{'s' * (len(rows) != 1)}, not {len(gold.rows):,}"
    if not rows:
        return ""
    wanted, given = _columns(gold.rows), _columns(rows)
    if len(given) < len(wanted):
        return f"has only {len(given)} of the {len(wanted)} columns"
    if _fits(wanted, given, gold.order):
        return ""
    return "is in another order" if gold.order and _fits(wanted, given, ()) else "has other values"


def plain(cell: Any) -> Cell:
    """One form for what engines type differently: 3 and '3', a date and its text."""
    if cell is None:
        return None
    text = text_of(int(cell) if isinstance(cell, bool) else cell)
    return Decimal(text) if _NUMBER.fullmatch(text) else re.sub(r"(?<=-\d\d)T(?=\d\d:)", " ", text)


def is_same(one: Cell, other: Cell) -> bool:
    if one == other or not (isinstance(one, Decimal) and isinstance(other, Decimal)):
        return one == other
    (place, rough), (finest, _) = sorted(
        ((int(each.normalize().as_tuple().exponent), each) for each in (one, other)), reverse=True
    )
    if finest >= 0:
        return False
    gap = abs(one - other)
    if place < -2 and gap <= abs(rough) * _NOISE:
        return True
    # 12 for 12.4 is more likely an integer division than a rounding, and 0.3 for 0.34 too rough.
    coarsest = 0 if abs(rough) >= 100 else -1 if abs(rough) >= 1 else -2 if rough else -6
    return gap <= Decimal(5).scaleb(min(place, coarsest) - 1)


def _columns(rows: Rows) -> list[tuple[Cell, ...]]:
    return [tuple(map(plain, column)) for column in zip(*rows, strict=True)]


def _key(cell: Cell) -> tuple[int, Any]:
    return (0, 0) if cell is None else (1 + isinstance(cell, str), cell)


def _all_same(one: Iterable[Cell], other: Iterable[Cell]) -> bool:
    return all(map(is_same, one, other))


def _fits(
    wanted: list[tuple[Cell, ...]], given: list[tuple[Cell, ...]], order: Sequence[int]
) -> bool:
    in_order = [sorted(column, key=_key) for column in given]
    options = []
    for place, column in enumerate(wanted):
        own, others = (column, given) if place in order else (sorted(column, key=_key), in_order)
        options.append([at for at, other in enumerate(others) if _all_same(own, other)])
    pending: list[list[int]] = [[]] if all(options) else []
    for _ in range(_MOST_TRIES):
        if not pending:
            break
        taken = pending.pop()
        if len(taken) > 1 and not _same_rows(wanted[: len(taken)], [given[at] for at in taken]):
            continue
        if len(taken) == len(wanted):
            return True
        distinct = {given[at]: at for at in options[len(taken)] if at not in taken}
        pending += [[*taken, at] for at in distinct.values()]
    return False


def _same_rows(wanted: list[tuple[Cell, ...]], given: list[tuple[Cell, ...]]) -> bool:
    exact_first = sorted(range(len(wanted)), key=lambda at: set(wanted[at]) != set(given[at]))
    one, other = (
        sorted(zip(*(side[at] for at in exact_first), strict=True), key=lambda r: [*map(_key, r)])
        for side in (wanted, given)
    )
    unpaired = [pair for pair in zip(one, other, strict=True) if not _all_same(*pair)]
    if len(unpaired) > _MOST_UNPAIRED:
        return False
    left = [row for _, row in unpaired]
    for row, _ in unpaired:
        partner = next((each for each in left if _all_same(row, each)), None)
        if partner is None:
            return False
        left.remove(partner)
    return True

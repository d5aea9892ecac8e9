"""Pairs the rows of a table then with those of the same table now, in whatever order they are."""

import datetime
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from deskhand.apps.export.report import is_number, numeric_columns
from deskhand.core.cells import spelt

Rows = Sequence[Sequence[Any]]

_IDENTIFIER = re.compile(
    r"(?i:(^|[_ .])(id|no|code|key|sku|year|month)$)|[a-z]I[dD]$|编号|[年月]份?$"
)
_KEPT_CHARS = 2_000  # a preview cuts a cell here
_KEY_COLUMNS = 6


def normal(cell: Any) -> str | None:
    """The same for equal values, though a sum's last bits or a driver's types may differ."""
    if is_number(cell):
        is_inexact = isinstance(cell, float) and not cell.is_integer()
        digits = spelt(Decimal(f"{cell:.13g}" if is_inexact else cell))
        return digits.rstrip("0").rstrip(".") if "." in digits and "E" not in digits else digits
    if isinstance(cell, datetime.datetime) and cell.tzinfo:
        return str(cell.timestamp())
    return None if cell is None else cell.hex() if isinstance(cell, bytes) else spelt(cell)


def is_same(old: Any, new: Any) -> bool:
    if isinstance(old, str) and old.startswith("…(cut from", _KEPT_CHARS):
        whole = spelt(new)
        return old in (whole, f"{whole[:_KEPT_CHARS]}…(cut from {len(whole):,} characters)")
    if isinstance(old, str) and isinstance(new, bytes) and len(new) > _KEPT_CHARS:
        return old == f"<blob of {len(new):,} bytes>"
    return normal(old) == normal(new)


def label_columns(columns: Sequence[str], old: Rows, new: Rows) -> list[int]:
    """Those that say what a row is about. The rest measure it."""
    rows = [*old, *new]
    numeric = numeric_columns(rows)
    return [
        place
        for place, name in enumerate(columns)
        if (place not in numeric or _IDENTIFIER.search(name))
        and any(row[place] is not None for row in rows)
    ]


def key_columns(width: int, labels: Sequence[int], old: Rows, new: Rows) -> Sequence[int] | None:
    """The fewest leading columns that tell the rows apart, if any do."""
    if len(old) == len(new) == 1:
        return ()
    for key in _candidates(width, labels):
        if all(len({key_of(row, key) for row in rows}) == len(rows) for rows in (old, new)):
            return key
    return None


def _candidates(width: int, labels: Sequence[int]) -> Iterator[Sequence[int]]:
    yield from (labels[:size] for size in range(1, min(len(labels), _KEY_COLUMNS) + 1))
    yield from (range(size) for size in range(1, min(width, _KEY_COLUMNS)))


def key_of(row: Sequence[Any], key: Sequence[int]) -> tuple[str | None, ...]:
    return tuple(normal(row[place]) for place in key)


def paired(old: Rows, new: Rows, key: Sequence[int]) -> dict[int, int]:
    """Each old row's place among the new ones, if it is still there."""
    waiting: defaultdict[object, deque[int]] = defaultdict(deque)
    for place, row in enumerate(new):
        waiting[key_of(row, key)].append(place)
    found = ((place, waiting[key_of(row, key)]) for place, row in enumerate(old))
    return {place: places.popleft() for place, places in found if places}

"""A cell's shape is its text with every digit as 9. Millions of cells have only a few shapes,
so Python decides from the shapes, and SQL does the work on the cells."""

from collections.abc import Iterable
from dataclasses import dataclass

#: Goes before a number that the file stored as a number, whose point is never in doubt.
#: Alone, it is an empty string that isn't a null.
STORED = "\x02"


@dataclass(frozen=True, slots=True)
class Shape:
    """`least` is the first such cell in sorted order, so it has a leading zero if any has."""

    text: str
    least: str
    count: int
    first_row: int


def shape_of(cell: str) -> str:
    """As SQL. Nested replace() is several times quicker than translate() or a regex."""
    for digit in "012345678":
        cell = f"replace({cell}, '{digit}', '9')"
    return cell


def has_shape(cell: str, shapes: Iterable[Shape]) -> str:
    return f"{shape_of(cell)} IN ({', '.join(literal(shape.text) for shape in shapes)})"


def as_written(cell: str) -> str:
    return f"CASE WHEN prefix({cell}, chr(2)) THEN substr({cell}, 2) ELSE {cell} END"


def by_shape(cell: str, groups: dict[str, list[Shape]], complete: bool) -> str:
    """SQL that picks each cell's expression. Unless `complete`, other shapes give NULL."""
    ordered = sorted(groups.items(), key=lambda group: len(group[1]))
    otherwise = ordered.pop()[0] if complete else "NULL"
    cases = " ".join(f"WHEN {has_shape(cell, shapes)} THEN {sql}" for sql, shapes in ordered)
    return f"CASE {cases} ELSE {otherwise} END" if cases else otherwise


def literal(text: str) -> str:
    """Bound parameters would make DuckDB import pandas, which takes longer than a small file."""
    return "'" + text.replace("'", "''") + "'"

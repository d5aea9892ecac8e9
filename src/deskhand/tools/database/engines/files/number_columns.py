"""Chooses one reading for a column of numbers."""

import re
from collections import defaultdict

from duckdb import DuckDBPyConnection

from deskhand.tools.database.engines.files import words
from deskhand.tools.database.engines.files.numbers import Number
from deskhand.tools.database.engines.files.profile import Profile, Typed, Undecided
from deskhand.tools.database.engines.files.shapes import Shape, by_shape

#: More decimals than this are a measurement's, and products of such decimals would overflow.
_MAX_SCALE = 10
_ID_DIGITS = 15


def proven_marks(column: Profile) -> set[str]:
    """The decimal marks of the cells that allow only one."""
    found = column.numbers.values()
    return {mark for n in found if len(n.digits) == 1 and not n.is_stored for mark in n.digits}


def read(
    db: DuckDBPyConnection,
    rows: str,
    column: Profile,
    mark: str | None,
    delimiter: str,
    advice: str,
) -> tuple[Typed, list[Shape]]:
    """The reading, and the shapes that it covers.

    `mark` is what the user or the other columns say, and `delimiter` is the sheet's. `advice`
    says how to settle a doubt.
    """
    if _holds_codes(column):
        raise Undecided
    units = {number.unit for number in column.numbers.values()} - {""}
    if len(units) > 1:
        raise Undecided(
            f"Kept as text: it mixes units ({', '.join(sorted(units))}), which can't be added up."
        )
    mark = _mark(column, mark, delimiter, advice)
    groups: dict[str, list[Shape]] = defaultdict(list)
    fitting = column.numbers
    for shape, number in column.numbers.items():
        # Where both marks are in use, each cell that allows only one is still clear.
        groups[number.sql(column.cell, _own(number, mark))].append(shape)
    complete = len(fitting) == len(column.present()) and not column.missing
    text = by_shape(column.cell, groups, complete)
    kind, sql = _cast(db, rows, text, list(fitting.values()), mark)
    percent = {n.power == -2 for n in fitting.values() if not n.is_stored}
    comment = "A fraction: 15% is 0.15." if True in percent else "".join(f"In {u}." for u in units)
    caveat = "Only some cells have a % sign. The rest are as written." * (len(percent) > 1)
    return Typed(kind, sql, comment, caveat), list(fitting)


def _own(number: Number, mark: str) -> str:
    return mark if mark in number.digits else next(iter(number.digits))


def _holds_codes(column: Profile) -> bool:
    found = column.numbers.values()
    if any(n.is_code and "." not in s.text for s, n in column.numbers.items()):
        return True
    if words.names_a_month(column.name) and all(
        re.fullmatch(r"(19|20)\d\d\.\d\d?", shape.least) for shape in column.numbers
    ):
        return True  # as numbers, 2024.1 and 2024.10 would be one month
    lengths = [(len(s.text.lstrip("\x02")), s.count) for s in column.numbers]
    whole = all(re.fullmatch("\x02?9+", shape.text) for shape in column.numbers)
    long = sum(count for length, count in lengths if length >= _ID_DIGITS)
    if whole and long * 2 >= sum(count for _, count in lengths):
        return True
    if words.names_a_code(column.name):
        if all(re.fullmatch(r"9{15,}\.9|9{1,3}(\D999){5,}", s.text) for s in column.numbers):
            raise Undecided("These ids were saved as numbers, with separators or decimals.")
        written = not whole and not all(n.is_stored for n in found)
        floats = all(re.fullmatch(r"\d+(\.0)?", cell) for cell in column.sample if cell)
        return bool(long or column.others or (written and not floats))
    return whole and any(re.fullmatch(r"[A-Z]+[-_]?9+|9{6,}[A-Z]", s.text) for s in column.others)


def _mark(column: Profile, given: str | None, delimiter: str, advice: str) -> str:
    found = column.numbers
    doubtful = [s for s, n in found.items() if len(set(n.digits.values())) > 1]
    proven = proven_marks(column)
    if len(proven) == 1:
        return proven.pop()
    if given or not doubtful:
        return given or "."
    if not proven:
        if any(number.unit in ("$", "£", "¥") for number in found.values()):
            return "."
        # Where the decimal mark is a comma, programs part cells with semicolons.
        points_only = all("," not in shape.text for shape in doubtful)
        if delimiter == "," or (delimiter != ";" and points_only and not _in_euros(column)):
            return "."
    raise Undecided(
        f"Kept as text: numbers such as 1{'.' if '.' in doubtful[0].text else ','}234 (first in "
        f"row {doubtful[0].first_row}) may have a decimal mark or a thousands separator, which "
        f"must not be guessed. To settle it, {advice}."
    )


def _in_euros(column: Profile) -> bool:
    return any(number.unit == "€" for number in column.numbers.values())


def _cast(
    db: DuckDBPyConnection, rows: str, text: str, found: list[Number], mark: str
) -> tuple[str, str]:
    sizes = [(n.digits[_own(n, mark)], n.power) for n in found if not n.has_exponent]
    whole = max((before + power for (before, _), power in sizes), default=0)
    scales = [after - power for (_, after), power in sizes]
    scale = max([0, *scales])
    # A float has at most 17 digits. Longer numbers with one scale were written exactly.
    exact = len(set(scales)) == 1 and whole + scale > 17
    if len(sizes) < len(found) or (scale > _MAX_SCALE and not exact):
        if (rounded := _scale_of_floats(db, rows, text)) is None:
            return "DOUBLE", f"TRY_CAST({text} AS DOUBLE)"
        whole, scale = 14 - rounded, rounded
    if whole + scale > 38:
        return "DOUBLE", f"TRY_CAST({text} AS DOUBLE)"
    kind = "BIGINT" if not scale and whole <= 18 else f"DECIMAL(38,{scale})"
    # Parsing 18 digits is far quicker, but sums and products need the room of 38.
    narrow = f"DECIMAL({18 if whole + scale <= 18 else 38},{scale})"
    return kind, f"CAST({text} AS {narrow})::{kind}"


def _scale_of_floats(db: DuckDBPyConnection, rows: str, text: str) -> int | None:
    """The decimals that 1.5e3 or 0.30000000000000004 really has, which a shape can't tell."""
    fits = ", ".join(
        f"bool_and(abs(round(x, {scale}) - x) <= abs(x) * 1e-15 AND abs(x) < 1e{13 - scale})"
        for scale in range(_MAX_SCALE + 1)
    )
    query = f"SELECT {fits} FROM (SELECT TRY_CAST({text} AS DOUBLE) AS x FROM {rows})"
    return next((scale for scale, fit in enumerate(db.execute(query).fetchall()[0]) if fit), None)

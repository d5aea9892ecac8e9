"""Chooses one reading for a column of dates or times."""

from collections import defaultdict
from dataclasses import replace

from duckdb import DuckDBPyConnection

from deskhand.tools.database.engines.files import words
from deskhand.tools.database.engines.files.options import RESAVE_DATES, FileOptions
from deskhand.tools.database.engines.files.profile import Profile, Typed, Undecided
from deskhand.tools.database.engines.files.shapes import Shape, as_written, by_shape, literal

_SAID = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
#: 1990 to 2059, where a header gives only a hint that numbers are a spreadsheet's days.
_LIKELY_DAYS = "BETWEEN 32874 AND 58440"


def possible_orders(db: DuckDBPyConnection, rows: str, column: Profile) -> list[str]:
    """The orders of day, month and year that fit best. None are given if it makes no difference."""
    orders = [o for o in _SAID if any(o in m.formats for m in column.moments.values())]
    if not orders:
        return []
    readings = ", ".join(f"{_sql(column, order)} AS {order}" for order in orders)
    spans = ", ".join(f"count({o}), max(year({o})) - min(year({o}))" for o in orders)
    differing, either, *facts = db.execute(
        f"SELECT count(*) FILTER (dmy IS DISTINCT FROM mdy), count(coalesce(dmy, mdy)), {spans} "
        f"FROM (SELECT {readings} FROM {rows})"
    ).fetchall()[0]
    counts, years = (dict(zip(orders, facts[i::2], strict=True)) for i in (0, 1))
    most = max(counts.values())
    best = [order for order in orders if counts[order] == most]
    if (either - most) * 100 > either:
        return ["mixed"]
    # Most days pass for two-digit years, but then they would lie decades apart.
    if "ymd" in best[1:] and years["ymd"] >= years[best[0]]:
        best.remove("ymd")
    return best if differing or "ymd" in best else []


def read(
    column: Profile, orders: list[str], options: FileOptions, beside: str | None
) -> tuple[Typed, list[Shape]]:
    """`beside` is the order that the sheet's other columns prove."""
    types = {moment.type for moment in column.moments.values()}
    if len(types) > 1 and "TIME" in types:
        raise Undecided("Kept as text: it mixes dates and times of day.")
    if len(types) > 1 and "TIMESTAMPTZ" in types:
        raise Undecided("Kept as text: only some of its times have a time zone.")
    kind = max(types, key=len)
    order, caveat = _order(column, orders, options, beside)
    if any("%y" in f for moment in column.moments.values() for f in moment.formats.values()):
        caveat = f"{caveat} Two-digit years are read as 1969 to 2068.".strip()
    sql = _sql(column, order)
    sql = f"timezone('UTC', {sql})" if kind == "TIMESTAMPTZ" else f"({sql})::{kind}"
    return Typed(kind, sql, caveat=caveat), list(column.moments)


def read_numbers(db: DuckDBPyConnection, rows: str, column: Profile) -> Typed | None:
    """Under a header that says date, 20240305 and Excel's day number 45356 are dates."""
    lengths = {shape.text.lstrip("\x02") for shape in column.numbers}
    is_named = words.names_a_date(column.name)
    if not (is_named or words.is_day(column.name)) or lengths not in ({"9" * 5}, {"9" * 8}):
        return None
    day = f"TRY_CAST({as_written(column.cell)} AS INTEGER)"
    if lengths == {"9" * 8}:
        typed = Typed("DATE", f"try_strptime({day}::VARCHAR, '%Y%m%d')::DATE")
    else:
        if not is_named and not _are_likely_days(db, rows, day):  # days may just be counted
            return None
        caveat = "Read its numbers as a spreadsheet's day numbers."
        typed = Typed("DATE", f"(DATE '1899-12-30' + {day})", caveat=caveat)
    query = f"SELECT count(*) FILTER (year({typed.sql}) BETWEEN 1900 AND 2100) FROM {rows}"
    fitting = db.execute(query).fetchall()[0][0]
    return typed if fitting == sum(shape.count for shape in column.numbers) else None


def doubt_numbers(db: DuckDBPyConnection, rows: str, column: Profile, typed: Typed) -> Typed:
    """Numbers that stay numbers get a caveat, if their header and their size suggest dates."""
    if not (words.hints_at_a_date(column.name) and _are_likely_days(db, rows, typed.sql)):
        return typed
    caveat = "Its numbers may be dates, which a spreadsheet counts in days from 1899-12-30."
    return replace(typed, caveat=f"{typed.caveat} {caveat}".strip())


def _are_likely_days(db: DuckDBPyConnection, rows: str, sql: str) -> bool:
    query = f"SELECT bool_and(TRY_CAST({sql} AS DOUBLE) {_LIKELY_DAYS}) FROM {rows}"
    return bool(db.execute(query).fetchall()[0][0])


def _order(
    column: Profile, orders: list[str], options: FileOptions, beside: str | None
) -> tuple[str, str]:
    given, advice = options.date_order, options.date_advice
    if orders == ["mixed"]:
        raise Undecided(
            "Kept as text: some dates have the day first and others the month. "
            f"To settle it, {RESAVE_DATES}."
        )
    if len(orders) < 2:
        return (orders or ["dmy"])[0], ""
    if given and given in orders:
        return given, ""
    if beside and beside in orders:
        return beside, f"Read {_SAID[beside]}, like the other dates. To change that, {advice}."
    formats = [m.formats["dmy"] for m in column.moments.values() if "dmy" in m.formats]
    if "ymd" not in orders and all(each.startswith("%d.") for each in formats):
        return "dmy", f"Read day first, as is usual with dots. To change that, {advice}."
    raise Undecided(
        f"Kept as text: its dates could be {' or '.join(_SAID[order] for order in orders)}, "
        f"which must not be guessed. To settle it, {advice}"
        + (f", or {RESAVE_DATES}." if "ymd" in orders and not options.is_upload else ".")
    )


def _sql(column: Profile, order: str) -> str:
    """A TIMESTAMP, in UTC where the cell has a zone."""
    groups: dict[str, list[Shape]] = defaultdict(list)
    for shape, moment in column.moments.items():
        form = moment.formats.get(order) or next(iter(moment.formats.values()))
        sql = f"try_strptime({column.cell}, {literal(form)})"
        groups[f"timezone('UTC', {sql})" if "%z" in form else f"{sql}::TIMESTAMP"].append(shape)
    complete = len(column.moments) == len(column.present())
    return by_shape(column.cell, groups, complete)

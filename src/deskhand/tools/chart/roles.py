"""Decides which column is x and which are y."""

import contextlib

import numpy as np
import pyarrow as pa

from deskhand.core.errors import ToolError
from deskhand.tools.chart import names
from deskhand.tools.chart.columns import Column

MAX_SERIES = 10


def x_and_ys(
    table: pa.Table, kind: str, x: str, y: str, notes: list[str]
) -> tuple[Column, list[Column]]:
    """Every y holds numbers."""
    xs, ys = _columns(table, x), _columns(table, y)
    if len(xs) == 1 and not ys and kind in ("bar", "pie") and _has_repeats(xs[0]):
        return xs[0], [Column("rows", pa.chunked_array([np.ones(table.num_rows)]))]
    if not xs or not ys:
        raise ToolError(f"A {kind} chart needs x and y. {names.listed(table.column_names)}")
    if _are_swapped(xs, ys, kind):
        xs, ys = ys, xs
        notes.append(f"x and y were swapped, since {xs[0].name} holds the labels.")
    if len(xs) > 1:
        raise ToolError("x takes one column. Choose one, or join them into one in the query.")
    if len(ys) > (most := 1 if kind == "pie" else MAX_SERIES):
        raise ToolError(f"A {kind} chart takes at most {most} in y. Choose fewer columns.")
    return xs[0], [_numeric(column, table) for column in ys]


def measured(table: pa.Table, x: str, y: str, notes: list[str]) -> Column:
    """A histogram's one column. The other argument is often just a caption, such as "count"."""
    given: dict[str, Column] = {}
    for wanted in (x, y):
        with contextlib.suppress(ToolError):
            given |= {column.name: column for column in _columns(table, wanted)}
    if not given:
        _columns(table, x or y)
        raise ToolError(f"A histogram needs a column in x. {names.listed(table.column_names)}")
    chosen = min(given.values(), key=lambda column: column.numbers is None)
    if unused := [name for name in given if name != chosen.name]:
        notes.append(f"Each row counts once. Not used: {', '.join(unused[:MAX_SERIES])}.")
    return _numeric(chosen, table)


def _columns(table: pa.Table, wanted: str) -> list[Column]:
    return [Column.of(table, name) for name in names.find(wanted, table.column_names)]


def _has_repeats(column: Column) -> bool:
    return len(column.categories()[1]) < len(column.cells)


def _are_swapped(xs: list[Column], ys: list[Column], kind: str) -> bool:
    if len(ys) > 1 or any(x.numbers is None or x.is_years for x in xs):
        return False
    if ys[0].numbers is None:
        return not ys[0].is_mostly_numbers
    return kind != "scatter" and ys[0].is_years


def _numeric(column: Column, table: pa.Table) -> Column:
    if column.numbers is None:
        raise ToolError(
            f"{column.name} has values that aren't plain numbers. Choose another column, or "
            f"count or convert it in the query. {names.listed(table.column_names)}"
        )
    if np.isnan(column.numbers).all():
        raise ToolError(f"{column.name} has no finite number. Choose another column.")
    return column

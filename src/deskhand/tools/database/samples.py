"""Short remarks on what text columns hold: their few values, or the format of their dates."""

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress

from deskhand.core.errors import ToolError
from deskhand.tools.database import dates, privacy
from deskhand.tools.database.catalog import Column, Table
from deskhand.tools.database.dialect import Dialect
from deskhand.tools.database.engines.base import Engine
from deskhand.tools.database.quoting import is_inert, literal
from deskhand.tools.database.stop import Stop

#: By a table's full name and its column's name.
Remarks = dict[tuple[str, str], str]

_ROWS_READ = 2_000
_MAX_VALUES = 12
_MAX_CHARS = 40
_TABLE_SECONDS, _TOTAL_SECONDS = 0.4, 0.8


class Sampler:
    """Samples each table once, so that the prompt stays the same as rows come and go."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._lock = threading.Lock()
        self._known: dict[str, tuple[Table, Remarks]] = {}
        self._last: tuple[Sequence[Table], Remarks] = ((), {})

    def remarks(self, tables: Sequence[Table]) -> Remarks:
        """The first tables get the time, if there isn't enough for all."""
        with self._lock:
            if tables != self._last[0]:
                budget = Stop(_TOTAL_SECONDS)
                found = [self._of(table, budget) for table in tables]
                self._last = tables, {key: text for each in found for key, text in each.items()}
            return self._last[1]

    def taken(self) -> Iterator[tuple[str, str]]:
        """Each sample value, after the name of its column."""
        for _, remarks in list(self._known.values()):
            for (_, column), remark in remarks.items():
                yield from ((column, value) for value in re.findall(r"'((?:[^']|'')*)'", remark))

    def _of(self, table: Table, budget: Stop) -> Remarks:
        sampled, remarks = self._known.get(table.full_name, (None, {}))
        if sampled == table:
            return remarks
        remarks = {}
        # A view can be slow, and can give a private column a harmless name.
        if table.kind == "TABLE" and (seconds := budget.remaining()) > 0:
            with suppress(ToolError, TimeoutError):  # the schema is still of use without them
                remarks = _sample(self._engine, table, Stop(min(_TABLE_SECONDS, seconds)))
            if remarks or seconds >= _TABLE_SECONDS:  # or else it had no fair try
                self._known[table.full_name] = table, remarks
        return remarks


def as_text(column: Column, dialect: Dialect) -> str:
    """SQL for a column that text functions take, though it be an enum or a type of the user's."""
    name = dialect.quote(column.name)
    if dialect.parser == "sqlite":  # a cast would pass its numbers and blobs off as text
        return name
    return f"CAST({name} AS {'CHAR' if dialect.parser == 'mysql' else 'TEXT'})"


def first_values(
    engine: Engine, table: Table, stop: Stop, rows: int = _ROWS_READ, chars: int = _MAX_CHARS
) -> dict[Column, set[object]]:
    """The starts of the distinct values in each text column's first rows."""
    columns, dialect = [c for c in table.columns if c.may_hold_text], engine.dialect
    if not columns:
        return {}
    starts = ", ".join(f"substr({as_text(c, dialect)}, 1, {chars + 1})" for c in columns)
    sql = f"SELECT {starts} FROM {dialect.quote(table.name, table.schema)} LIMIT {rows}"
    cells = engine.query(sql, (), stop, lambda _, rows: list(zip(*rows, strict=True)))
    return {column: set(each) - {None, ""} for column, each in zip(columns, cells, strict=False)}


def _sample(engine: Engine, table: Table, stop: Stop) -> Remarks:
    distinct = first_values(engine, table, stop)
    if any(map(privacy.names_secrets, distinct.values())):
        return {}
    return {
        (table.full_name, column.name): remark
        for column, cells in distinct.items()
        if (remark := _remark(table, column, cells, engine.dialect))
    }


def _remark(table: Table, column: Column, cells: set[object], dialect: Dialect) -> str:
    values = sorted(cell for cell in cells if isinstance(cell, str))
    if not values or len(values) < len(cells):
        return ""
    if date_format := dates.spelling(values):
        return date_format
    if len(values) > _MAX_VALUES or not all(len(v) <= _MAX_CHARS and is_inert(v) for v in values):
        return ""
    if not privacy.may_list(table, column, values):
        return ""
    return "e.g. " + ",".join(literal(value, dialect) for value in values)

"""Short remarks on what text columns hold: their few values, or the format of their dates."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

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


class _Sample(NamedTuple):
    """A column's remark, and the stored values that it gives away."""

    column: str
    remark: str
    values: Sequence[str] = ()


class Sampler:
    """Samples each table once, so that the prompt stays the same as rows come and go."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._lock = threading.Lock()
        self._known: dict[str, tuple[Table, list[_Sample]]] = {}
        self._last: tuple[Sequence[Table], Remarks] = ((), {})

    def remarks(self, tables: Sequence[Table]) -> Remarks:
        """The first tables get the time, if there isn't enough for all."""
        with self._lock:
            if tables != self._last[0]:
                budget = Stop(_TOTAL_SECONDS)
                remarks = {
                    (table.full_name, sample.column): sample.remark
                    for table in tables
                    for sample in self._of(table, budget)
                }
                self._last = tables, remarks
            return self._last[1]

    def taken(self) -> Iterator[tuple[str, str]]:
        """Each sample value, after the name of its column."""
        for _, samples in list(self._known.values()):
            yield from ((sample.column, value) for sample in samples for value in sample.values)

    def _of(self, table: Table, budget: Stop) -> list[_Sample]:
        sampled, samples = self._known.get(table.full_name, (None, []))
        if sampled == table:
            return samples
        samples = []
        # A view can be slow, and can give a private column a harmless name.
        if table.kind == "TABLE" and (seconds := budget.remaining()) > 0:
            with suppress(ToolError, TimeoutError):  # the schema is still of use without them
                samples = _samples(self._engine, table, Stop(min(_TABLE_SECONDS, seconds)))
            if samples or seconds >= _TABLE_SECONDS:  # or else it had no fair try
                self._known[table.full_name] = table, samples
        return samples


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


def _samples(engine: Engine, table: Table, stop: Stop) -> list[_Sample]:
    distinct = first_values(engine, table, stop)
    if any(map(privacy.names_secrets, distinct.values())):
        return []
    found = (_sample(table, column, cells, engine.dialect) for column, cells in distinct.items())
    return [sample for sample in found if sample]


def _sample(table: Table, column: Column, cells: set[object], dialect: Dialect) -> _Sample | None:
    values = sorted(cell for cell in cells if isinstance(cell, str))
    if not values or len(values) < len(cells):
        return None
    if date_format := dates.spelling(values):
        return _Sample(column.name, date_format)
    if len(values) > _MAX_VALUES or not all(len(v) <= _MAX_CHARS and is_inert(v) for v in values):
        return None
    if not privacy.may_list(table, column, values):
        return None
    listed = ",".join(literal(value, dialect) for value in values)
    return _Sample(column.name, f"e.g. {listed}", values)

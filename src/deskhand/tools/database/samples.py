"""Short remarks on what text columns hold: their few values, or the format of their dates."""

from collections.abc import Sequence
from contextlib import suppress

from deskhand.core.errors import ToolError
from deskhand.tools.database import dates, privacy
from deskhand.tools.database.catalog import Table
from deskhand.tools.database.engines.base import Engine
from deskhand.tools.database.stop import Stop

#: By the names of a table and its column.
Remarks = dict[tuple[str, str], str]

_ROWS_READ = 2_000
_MAX_VALUES = 12
_MAX_CHARS = 40
_TABLE_SECONDS, _TOTAL_SECONDS = 0.5, 1.5


def collect(engine: Engine, tables: Sequence[Table]) -> Remarks:
    remarks: Remarks = {}
    budget = Stop(_TOTAL_SECONDS)
    for table in tables:
        # A view can be slow, and can give a private column a harmless name.
        if table.kind == "TABLE" and not budget.is_due():
            with suppress(ToolError, TimeoutError):  # the schema is still of use without them
                remarks |= _sample(engine, table, Stop(min(_TABLE_SECONDS, budget.remaining())))
    return remarks


def _sample(engine: Engine, table: Table, stop: Stop) -> Remarks:
    names = [column.name for column in table.columns if column.may_hold_text]
    if not names:
        return {}
    quote = engine.dialect.quote
    starts = ", ".join(f"substr({quote(name)}, 1, {_MAX_CHARS + 1})" for name in names)
    sql = f"SELECT {starts} FROM {quote(table.name)} LIMIT {_ROWS_READ}"
    columns = engine.query(sql, (), stop, lambda _, rows: list(zip(*rows, strict=True)))
    distinct = [set(cells) - {None, ""} for cells in columns]
    if any(map(privacy.names_secrets, distinct)):
        return {}
    return {
        (table.name, name): remark
        for name, cells in zip(names, distinct, strict=False)
        if (remark := _remark(table.name, name, cells))
    }


def _remark(table: str, column: str, cells: set[object]) -> str:
    values = sorted(cell for cell in cells if isinstance(cell, str))
    if not values or len(values) < len(cells):
        return ""
    if date_format := dates.spelling(values):
        return date_format
    if len(values) > _MAX_VALUES or not all(map(_is_short_and_inert, values)):
        return ""
    if not privacy.may_show(table, column, values):
        return ""
    return "e.g. " + ",".join("'" + value.replace("'", "''") + "'" for value in values)


def _is_short_and_inert(value: str) -> bool:
    # It must not end its line, its comment or a fence, nor pass for a chat template's marker.
    breaks_out = any(mark in value for mark in ("*/", "```", "<|", "</"))
    return len(value) <= _MAX_CHARS and value.isprintable() and not breaks_out

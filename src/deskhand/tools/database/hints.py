"""What to try next when a query names something that isn't there. Only allowed tables come in."""

import difflib
from collections.abc import Sequence, Set

from deskhand.tools.database.catalog import Table
from deskhand.tools.database.dialect import Dialect
from deskhand.tools.database.errors import UnknownFunction, UnknownName, UnknownTable

_NAMES_SHOWN = 30
_TABLES_SHOWN = 6


def advice(
    error: UnknownName, sql: str, read: Set[str], tables: Sequence[Table], dialect: Dialect
) -> str:
    """`read` holds the folded names of the tables that the query reads."""
    if isinstance(error, UnknownFunction):
        return dialect.function_advice
    name = error.name.rpartition(".")[2]
    if isinstance(error, UnknownTable) or not read:
        return f"Tables: {_listed([table.name for table in tables], name, dialect) or 'none'}."
    used = [table for table in tables if dialect.fold(table.name) in read]
    columns = (
        f"{dialect.spell(table.name)}({_listed([c.name for c in table.columns], name, dialect)})"
        for table in used[:_TABLES_SHOWN]
    )
    parts = [f"Columns: {'; '.join(columns)}."] if used else []
    owners = [t.name for t in tables if any(c.name.lower() == name.lower() for c in t.columns)]
    if owners:
        parts.append(f"That column is in: {_listed(owners, '', dialect)}.")
    if dialect.quote(error.name) in sql:
        parts.append("Double quotes mean a column: put text in single quotes.")
    return " ".join([*parts, "Correct the SQL and call again."])


def _listed(names: list[str], wanted: str, dialect: Dialect) -> str:
    """All the names, or the nearest if they are many."""
    if len(names) <= _NAMES_SHOWN:
        return ", ".join(map(dialect.spell, names))
    nearest = sorted(
        names, key=lambda name: -difflib.SequenceMatcher(None, wanted.lower(), name.lower()).ratio()
    )
    return f"{_listed(nearest[:_NAMES_SHOWN], '', dialect)} and {len(names) - _NAMES_SHOWN} more"

"""Reads tables, columns, keys and comments from information_schema, in a few queries."""

from collections import defaultdict
from collections.abc import Callable
from itertools import groupby

from deskhand.tools.database.catalog import Column, ForeignKey, Table
from deskhand.tools.database.engines.mysql.connection import Connection

_TABLES = """
    SELECT table_name, table_type, table_comment FROM information_schema.tables
    WHERE table_schema = {} AND table_type NOT IN ('SEQUENCE', 'TEMPORARY')
"""
_COLUMNS = """
    SELECT table_name, column_name, data_type, column_type, column_comment
    FROM information_schema.columns WHERE table_schema = {} ORDER BY ordinal_position
"""
_KEYS = """
    SELECT table_name, constraint_name, referenced_table_schema, referenced_table_name,
           column_name, referenced_column_name
    FROM information_schema.key_column_usage
    WHERE table_schema = {} AND (constraint_name = 'PRIMARY' OR referenced_table_name IS NOT NULL)
    ORDER BY ordinal_position
"""
_CHANGES = (
    "SHOW GLOBAL STATUS WHERE variable_name REGEXP '^Com_(alter|create|drop|rename|grant|revoke)'"
)
_TEXT = {"char", "varchar", "tinytext", "text", "mediumtext", "longtext", "enum", "set"}


def changes(connection: Connection) -> object:
    """The server's counts of the statements that can change a schema."""
    return connection.fetch(_CHANGES)


def tables(
    connection: Connection, default: str, opens: Callable[[str, str], bool], schema: str
) -> list[Table]:
    literal = connection.escape(schema)
    columns = defaultdict(list)
    for table, name, kind, declared, comment in connection.fetch(_COLUMNS.format(literal)):
        # The labels of an enum are stored values, which only samples may show.
        shown = kind if kind in ("enum", "set") else declared
        columns[table].append(Column(name, shown.upper(), kind in _TEXT, comment or ""))
    primary, foreign = {}, defaultdict(list)
    parts = sorted(connection.fetch(_KEYS.format(literal)), key=lambda row: row[:2])
    for (table, _, home, parent), rows in groupby(parts, key=lambda row: row[:4]):
        own, targets = zip(*(row[4:] for row in rows), strict=True)
        if parent is None:
            primary[table] = own
        elif opens(home, parent):
            foreign[table].append(ForeignKey(own, parent, targets, "" if home == default else home))
    return [
        Table(
            name,
            "VIEW" if kind == "VIEW" else "TABLE",
            tuple(columns[name]),
            primary.get(name, ()),
            tuple(foreign[name]),
            "" if schema == default else schema,
            "" if kind == "VIEW" else comment or "",  # a view's comment is the word VIEW
        )
        for name, kind, comment in sorted(connection.fetch(_TABLES.format(literal)))
        if columns[name] and opens(schema, name)
    ]

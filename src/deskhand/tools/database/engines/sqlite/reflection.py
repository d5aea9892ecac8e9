"""Reads tables, columns and keys from SQLite's catalog."""

import sqlite3
from collections.abc import Callable
from itertools import groupby
from typing import Any, NamedTuple

from deskhand.tools.database.catalog import Column, ForeignKey, Table
from deskhand.tools.database.engines.sqlite.dialect import SQLITE

_ENTRIES = r"""
    SELECT name, CASE WHEN type = 'view' THEN 'VIEW' WHEN rootpage THEN 'TABLE'
                      ELSE 'VIRTUAL TABLE' END, sql
    FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\'
"""
_NOT_TEXT = ("INT", "REAL", "FLOA", "DOUB", "DEC", "NUM", "BLOB")
_HIDDEN = 1  # a virtual table's hidden column; generated columns are 2 and 3


class Entry(NamedTuple):
    name: str
    kind: str
    sql: str


def entries(connection: sqlite3.Connection) -> list[Entry]:
    return [Entry(*row) for row in connection.execute(_ENTRIES)]


def columns(connection: sqlite3.Connection, table: str) -> list[Any]:
    """Rows of `table_xinfo`. None for a broken view, or a virtual table that lacks its module."""
    try:
        return connection.execute(f"PRAGMA table_xinfo({SQLITE.quote(table)})").fetchall()
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_ERROR:
            raise
        return []


def tables(
    connection: sqlite3.Connection, listed: list[Entry], allows: Callable[[str], bool]
) -> tuple[Table, ...]:
    # Shadow tables are a virtual table's storage. SQLite before 3.37 lists nothing here.
    shadows = {row[1] for row in connection.execute("PRAGMA table_list") if row[2] == "shadow"}
    found = []
    for name, kind, _ in listed:
        if name in shadows or not allows(name):
            continue
        rows = [row for row in columns(connection, name) if row[6] != _HIDDEN]
        if rows:
            key = tuple(row[1] for row in sorted(rows, key=lambda row: row[5]) if row[5])
            links = tuple(link for link in _foreign_keys(connection, name) if allows(link.table))
            found.append(Table(name, kind, tuple(_column(*row[1:3]) for row in rows), key, links))
    return tuple(found)


def _column(name: str, declared: str) -> Column:
    return Column(name, declared, not any(word in declared.upper() for word in _NOT_TEXT))


def _foreign_keys(connection: sqlite3.Connection, table: str) -> list[ForeignKey]:
    rows = connection.execute(f"PRAGMA foreign_key_list({SQLITE.quote(table)})")
    keys = []
    for _, parts in groupby(rows, key=lambda row: row[0]):
        parents, sources, targets = zip(*(part[2:5] for part in parts), strict=True)
        keys.append(ForeignKey(sources, parents[0], tuple(filter(None, targets))))
    return keys

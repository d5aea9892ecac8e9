"""Reads tables, columns, keys and comments from DuckDB's catalog."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import duckdb

from deskhand.tools.database.catalog import Column, ForeignKey, Table

_OURS = "database_name = current_database()"
_SCHEMA = "if(schema_name = 'main', '', schema_name)"
_TABLES = f"""
    SELECT {_SCHEMA}, table_name, 'TABLE', comment FROM duckdb_tables() WHERE {_OURS}
    UNION ALL
    SELECT {_SCHEMA}, view_name, 'VIEW', comment FROM duckdb_views() WHERE {_OURS} AND NOT internal
    ORDER BY 1, 2
"""
_COLUMNS = f"""
    SELECT {_SCHEMA}, table_name, column_name, data_type, comment FROM duckdb_columns()
    WHERE {_OURS} AND NOT internal ORDER BY column_index
"""
_KEYS = f"""
    SELECT {_SCHEMA}, table_name, constraint_column_names, referenced_table, referenced_column_names
    FROM duckdb_constraints() WHERE {_OURS} AND constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY')
    ORDER BY constraint_index
"""


def tables(
    connection: duckdb.DuckDBPyConnection, allows: Callable[[str], bool]
) -> tuple[Table, ...]:
    columns = defaultdict(list)
    for schema, table, name, kind, comment in connection.execute(_COLUMNS).fetchall():
        columns[schema, table].append(Column(name, kind, kind == "VARCHAR", comment or ""))
    found = {}
    for schema, name, kind, comment in connection.execute(_TABLES).fetchall():
        table = Table(name, kind, tuple(columns[schema, name]), (), (), schema, comment or "")
        if table.columns and allows(table.full_name):
            found[schema, name] = table
    for schema, name, own, parent, targets in connection.execute(_KEYS).fetchall():
        if (table := found.get((schema, name))) is None:
            continue
        if parent is None:
            found[schema, name] = replace(table, primary_key=tuple(own))
        elif allows(f"{schema}.{parent}" if schema else parent):  # keys never cross schemas
            key = ForeignKey(tuple(own), parent, tuple(targets), schema)
            found[schema, name] = replace(table, foreign_keys=(*table.foreign_keys, key))
    return tuple(found.values())

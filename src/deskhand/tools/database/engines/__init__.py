"""Finds the engine for a source. To add one, write its module and list it in `_MODULES`."""

import os
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from importlib import import_module
from pathlib import Path

from deskhand.core.errors import SetupError
from deskhand.tools.database.engines import files
from deskhand.tools.database.engines.base import Engine, EngineFactory
from deskhand.tools.database.engines.files.options import FileOptions

#: A URL, the path of a database or a data file, or a function that opens an engine.
Location = str | os.PathLike[str] | EngineFactory

# By URL scheme. Each module has `open_source(location, tables)`, and is imported on first use.
_MODULES = {
    "sqlite": "sqlite",
    "duckdb": "duckdb",
    "postgresql": "postgres",
    "postgres": "postgres",
    "mysql": "mysql",
    "mariadb": "mysql",
}
_SCHEME = re.compile(r"\s*([a-z][a-z0-9]+)[\w+:.-]*://", re.IGNORECASE)
_DUCKDB_MARK, _DUCKDB_MARK_AT = b"DUCK", slice(8, 12)

SUPPORTED = (
    "Give a postgresql:// or mysql:// URL, or the path of an SQLite, DuckDB, CSV, Excel, JSON "
    "or Parquet file."
)


def open_engines(
    sources: Sequence[Location], tables: Sequence[str] | None, options: FileOptions
) -> Iterator[Engine]:
    """One engine for each database, then one for all the data files together."""
    data_files = []
    for source in sources:
        if callable(source):
            yield source(tables)
            continue
        location = os.fspath(source) if isinstance(source, os.PathLike) else str(source)
        if is_data_file(location):
            data_files.append(location)
        else:
            yield open_engine(location, tables)
    if data_files:
        from deskhand.tools.database.engines.files.engine import open_files

        yield open_files(data_files, tables, options)


def open_engine(database: str | os.PathLike[str], tables: Sequence[str] | None) -> Engine:
    location = os.fspath(database)
    module = import_module(f"{__name__}.{_module_for(location)}")
    engine: Engine = module.open_source(location, tables)
    return engine


def is_data_file(location: str) -> bool:
    return (
        not _SCHEME.match(location)
        and getattr(files, "is_data_file", lambda _: False)(location)
        and not _is_duckdb(location)
    )


def _module_for(location: str) -> str:
    url = _SCHEME.match(location)
    if url is None:
        return "duckdb" if _is_duckdb(location) else "sqlite"
    scheme = url[1].lower()
    if scheme not in _MODULES:
        raise SetupError(
            f"{scheme} sources aren't supported: they can't be held read-only. {SUPPORTED}"
        )
    return _MODULES[scheme]


def _is_duckdb(location: str) -> bool:
    try:
        path = Path(location).expanduser()
        if not path.is_file() or _is_sqlite(path):
            return False
        with path.open("rb") as file:
            return file.read(_DUCKDB_MARK_AT.stop)[_DUCKDB_MARK_AT] == _DUCKDB_MARK
    except (OSError, RuntimeError):
        return False  # the engine that tries it says why


def _is_sqlite(path: Path) -> bool:
    # Closing a file that we opened ourselves would drop this process's SQLite locks on it.
    try:
        uri = f"{path.resolve().as_uri()}?mode=ro&immutable=1"
        with closing(sqlite3.connect(uri, uri=True)) as probe:
            probe.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        return error.sqlite_errorcode != sqlite3.SQLITE_NOTADB
    return True

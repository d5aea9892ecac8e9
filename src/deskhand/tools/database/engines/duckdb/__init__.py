"""DuckDB, which also queries data files once they are loaded."""

from collections.abc import Sequence

from deskhand.tools.database.engines.duckdb import files
from deskhand.tools.database.engines.duckdb.engine import DuckDB


def open_source(location: str, tables: Sequence[str] | None) -> DuckDB:
    path = files.find(location)
    opener = files.Opener(path.resolve())
    return DuckDB(path.stem, tables, opener, opener.stamp)

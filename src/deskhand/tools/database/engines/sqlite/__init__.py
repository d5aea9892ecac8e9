"""SQLite, through Python's own driver."""

from collections.abc import Sequence

from deskhand.tools.database.engines.sqlite import files
from deskhand.tools.database.engines.sqlite.engine import SQLite


def open_source(location: str, tables: Sequence[str] | None) -> SQLite:
    path = files.find(location)
    return SQLite(path.stem, tables, files.Opener(path.resolve()))

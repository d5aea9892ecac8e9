"""Finds a DuckDB file, and holds it open only during a call, since a reader locks out writers."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

import duckdb

from deskhand.core import secrets
from deskhand.core.errors import SetupError
from deskhand.core.escaping import printable
from deskhand.tools.database.errors import Unavailable

_SETTINGS = {
    "memory_limit": "2GB",
    "autoinstall_known_extensions": "false",
    "autoload_known_extensions": "false",
}
_PROBLEMS = {
    "could not set lock": "is locked by another program. Try again when that has closed it.",
    "file handle conflict": "is open for writing in this program. Close that connection first.",
    "encrypted": "is encrypted. Give a copy without encryption.",
    "not a valid duckdb": "isn't a DuckDB database. Check the path.",
}


def find(location: str) -> Path:
    text = _path_in_url(location) if "://" in location else location
    if text in ("", ":memory:"):
        raise SetupError("The source names no file. Give the path of a DuckDB file.")
    try:
        if (path := Path(text).expanduser()).is_file():
            return path
    except (OSError, RuntimeError):
        pass
    raise SetupError(f"There is no file at {secrets.one_line(text)}. Give a DuckDB file's path.")


def _path_in_url(location: str) -> str:
    rest = location.strip().partition("://")[2]
    if rest and not rest.startswith("/"):
        raise SetupError("A DuckDB URL reads duckdb:///relative.db or duckdb:////absolute.db.")
    return unquote(urlsplit(f"//{rest}").path[1:])


class Opener:
    """Call it for a connection of one's own, which closes with the block."""

    def __init__(self, path: Path) -> None:
        self._path = path

    @contextmanager
    def __call__(self) -> Iterator[duckdb.DuckDBPyConnection]:
        # Attaching keeps our settings from the application's own connections to the same file.
        with (
            tempfile.TemporaryDirectory(prefix="deskhand-") as spill,
            closing(duckdb.connect(config={**_SETTINGS, "temp_directory": spill})) as connection,
        ):
            path = str(self._path).replace("'", "''")
            try:
                connection.execute(f"ATTACH '{path}' AS deskhand_source (TYPE duckdb, READ_ONLY)")
            except duckdb.Error as error:
                raise self._unavailable(str(error)) from error
            connection.execute("USE deskhand_source")
            yield connection

    def stamp(self) -> object:
        """Changes whenever the database does."""
        try:
            found = [f.stat() for f in (self._path, Path(f"{self._path}.wal")) if f.exists()]
        except OSError:
            return object()
        return [(status.st_ino, status.st_size, status.st_mtime_ns) for status in found]

    def _unavailable(self, message: str) -> Unavailable:
        known = (advice for sign, advice in _PROBLEMS.items() if sign in message.lower())
        problem = next(known, f"can't be opened: {secrets.one_line(message)}")
        return Unavailable(printable(f"The database {self._path.stem} {problem}"))

"""Runs queries on DuckDB, with files closed to it and its settings locked."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import duckdb

from deskhand.tools.database.catalog import Table
from deskhand.tools.database.engines.base import Engine, Reader, T
from deskhand.tools.database.engines.duckdb import failures, inspection, reflection, values
from deskhand.tools.database.engines.duckdb.dialect import DUCKDB
from deskhand.tools.database.errors import UnknownTable
from deskhand.tools.database.stop import Stop

Connection = duckdb.DuckDBPyConnection

_CHECK_SECONDS = 0.02
_LOCK_DOWN = """
    SET GLOBAL autoinstall_known_extensions = false;
    SET GLOBAL autoload_known_extensions = false;
    SET GLOBAL python_enable_replacements = false;
    SET GLOBAL enable_external_access = false;
    SET GLOBAL lock_configuration = true;
"""


class DuckDB(Engine):
    """The first call closes the database to files for good, so load everything before it.

    Args:
        connect: Gives a connection for one call alone, such as `closing(database.cursor())`.
        stamp: Gives something that changes when the tables do. By default they never do.
    """

    dialect = DUCKDB

    def __init__(
        self,
        name: str,
        tables: Sequence[str] | None,
        connect: Callable[[], AbstractContextManager[Connection]],
        stamp: Callable[[], object] = lambda: None,
    ) -> None:
        super().__init__(name, tables)
        self._connect = connect
        self._stamp = stamp
        self._locking = threading.Lock()
        self._reflected: tuple[object, tuple[Table, ...]] = (object(), ())

    def tables(self, stop: Stop) -> tuple[Table, ...]:
        stamp, tables = self._reflected
        return tables if stamp == self._stamp() else self._use(self._reflect, stop)

    def compile(self, sql: str, parameters: Sequence[Any], stop: Stop) -> None:
        self._use(lambda connection: self._bind(connection, sql, parameters).columns, stop)

    def query(self, sql: str, parameters: Sequence[Any], stop: Stop, read: Reader[T]) -> T:
        def run(connection: Connection) -> T:
            statement = inspection.unterminated(sql)
            relation = self._bind(connection, statement, parameters)
            kinds = [column.id for column in relation.types]
            rows = values.rows(connection, statement, parameters, kinds)
            return read(relation.columns, _until(stop, rows))

        return self._use(run, stop)

    def _reflect(self, connection: Connection) -> tuple[Table, ...]:
        known, stamp = self._reflected, self._stamp()
        if stamp != known[0]:
            self._reflected = known = stamp, reflection.tables(connection, self.allows)
        return known[1]

    def _bind(
        self, connection: Connection, sql: str, parameters: Sequence[Any]
    ) -> duckdb.DuckDBPyRelation:
        uses = inspection.inspect(connection, sql)
        # Any other name could be a catalog, a file or a Python variable.
        fold = DUCKDB.fold
        readable = {(fold(t.schema or "main"), fold(t.name)) for t in self._reflect(connection)}
        for parts in uses.tables:
            if tuple(map(fold, parts if parts[1:] else ["main", *parts])) not in readable:
                raise UnknownTable(".".join(parts))
        values.limit_makers(connection, uses.functions)
        connection.execute("BEGIN TRANSACTION READ ONLY")
        return connection.sql(sql, params=list(parameters) or None)

    def _use(self, work: Callable[[Connection], T], stop: Stop) -> T:
        stop.check()
        try:
            with self._connect() as connection:
                self._lock_down(connection)
                with _interrupting(connection, stop):
                    return work(connection)
        except (duckdb.Error, MemoryError, OverflowError, UnicodeError) as error:
            raise TimeoutError() if stop.is_due() else failures.translate(error) from error

    def _lock_down(self, connection: Connection) -> None:
        with self._locking:
            if not connection.execute("SELECT current_setting('lock_configuration')").fetchall()[0][
                0
            ]:
                connection.execute(_LOCK_DOWN)


def _until(stop: Stop, rows: Iterator[Sequence[Any]]) -> Iterator[Sequence[Any]]:
    for row in rows:
        stop.check()
        yield row


@contextmanager
def _interrupting(connection: Connection, stop: Stop) -> Iterator[None]:
    """DuckDB forgets an interrupt that comes between statements, so it is repeated."""
    done = threading.Event()

    def watch() -> None:
        while not done.wait(_CHECK_SECONDS):
            if stop.is_due():
                connection.interrupt()

    watcher = threading.Thread(target=watch, name="deskhand-duckdb", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()

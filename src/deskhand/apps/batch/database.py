"""The queue's connections, which DBOS shares: an SQLite file, or a PostgreSQL server."""

import os
import re
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar

import psycopg
import sqlalchemy as sa

from deskhand.core.errors import SetupError, StoreError
from deskhand.tools.database.engines.server.address import Address

T = TypeVar("T")

#: Holds DBOS's tables and ours.
SCHEMA = "deskhand"
#: How long a silent worker keeps its rows, and its locks.
LEASE_SECONDS = 15.0
CONNECTIONS = 4

_POSTGRES = re.compile(r"\s*postgres(ql)?(\+\w+)?://", re.IGNORECASE)
_APPLICATION_ID = int.from_bytes(b"DHbq")
_RETRY_SECONDS = 0.5
# Without these, a server that vanishes with no goodbye is noticed after hours.
_NETWORK = {
    "application_name": "deskhand",
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "30000",
}
_WORTH_RETRYING = (psycopg.errors.DeadlockDetected, psycopg.errors.IdleInTransactionSessionTimeout)


def is_shared(queue: str | Path) -> bool:
    return isinstance(queue, str) and bool(_POSTGRES.match(queue))


class Database:
    """Once it has connected, it waits out any outage, unless `impatient` is set."""

    def __init__(self, queue: str | Path) -> None:
        self.is_shared = is_shared(queue)
        self.impatient = threading.Event()
        self.on_notice: Callable[[str], None] = lambda _: None
        #: When the server last proved to be away, on the monotonic clock.
        self.last_outage = float("-inf")
        self._has_connected = self._is_away = self._is_closed = False
        self._address: Address | None = None
        if self.is_shared:
            self._address = Address.parse(str(queue))
            self.label = f"The queue at {self._address.host or 'localhost'}"
        elif "://" in str(queue):
            raise SetupError("--queue takes a postgresql:// URL, or the path of a file.")
        else:
            self._path = Path(queue).expanduser().absolute()
            self.label = f"The queue {queue}"
        database = self

        class PatientPool(sa.QueuePool):
            # DBOS retries too, but its waits grow to a minute, and nothing can end them.
            def connect(self) -> sa.PoolProxiedConnection:
                return database._patiently(super().connect)

        self.engine = sa.create_engine(
            "postgresql+psycopg://" if self.is_shared else "sqlite://",
            creator=self._connect_to_server if self.is_shared else self._open_file,
            poolclass=PatientPool,
            # SQLite has one writer anyway, and a line in the pool is faster than its busy waits.
            pool_size=CONNECTIONS if self.is_shared else 1,
            max_overflow=0,
            pool_timeout=1,
            hide_parameters=True,
        )

    def run(self, work: Callable[[sa.Connection], T], *, atomic: bool = True) -> T:
        """One transaction, run again if the connection is lost: even one that had committed.

        With `atomic=False` each statement commits by itself, so no lock waits on this process.
        """
        while True:
            try:
                with self.engine.connect() as connection:
                    if self.is_shared and not atomic:
                        connection.execution_options(isolation_level="AUTOCOMMIT")
                    with connection.begin():
                        return work(connection)
            except sa.exc.DBAPIError as error:
                is_passing = error.connection_invalidated or isinstance(error.orig, _WORTH_RETRYING)
                if not (self.is_shared and self._has_connected and is_passing):
                    raise self.failure(error) from None
                self.last_outage = time.monotonic()

    def now(self) -> sa.ColumnElement[float]:
        """Seconds on one clock for all workers."""
        if self.is_shared:
            return sa.literal_column("extract(epoch from clock_timestamp())::float8", sa.Double)
        return sa.literal(time.time(), sa.Double)

    def failure(self, error: BaseException) -> StoreError:
        if isinstance(error, StoreError):
            return error
        cause = str(getattr(error, "orig", None) or error)
        if self._address:
            return StoreError(f"{self.label} can't be used: {self._address.safe(cause)}.")
        if "is locked" in cause:
            return StoreError(f"{self.label} is in use by another command. Wait for it to end.")
        return StoreError(f"{self.label} can't be used: {cause}. Finished work is kept.")

    def close(self) -> None:
        self._is_closed = True
        self.impatient.set()
        self.engine.dispose()

    def _patiently(self, connect: Callable[[], T]) -> T:
        while True:
            if self._is_closed:  # or a thread that is still retrying would open it again
                raise StoreError(f"{self.label} is closed.")
            try:
                connection = connect()
            except sa.exc.TimeoutError:  # every connection is busy
                continue
            except psycopg.OperationalError as error:
                if not self._has_connected or self.impatient.is_set():
                    raise self.failure(error) from None
                self.last_outage, was_away, self._is_away = time.monotonic(), self._is_away, True
                if not was_away:
                    self.on_notice(f"{self.failure(error)} Waiting for it.")
                self.impatient.wait(_RETRY_SECONDS)
            else:
                self._has_connected, was_away, self._is_away = True, self._is_away, False
                if was_away:
                    self.on_notice(f"{self.label} is back.")
                return connection

    def _connect_to_server(self) -> psycopg.Connection[Any]:
        given = self._address
        assert given is not None
        parts = {"host": given.host, "port": given.port, "user": given.user}
        parts |= {"dbname": given.database, "password": given.password}
        options: dict[str, Any] = _NETWORK | {k: v for k, v in parts.items() if v} | given.options
        with ExitStack() as on_failure:
            connection = psycopg.connect(**options)
            on_failure.callback(connection.close)
            connection.execute(
                "SELECT set_config('search_path', %s, false),"
                " set_config('idle_in_transaction_session_timeout', %s, false)",
                (SCHEMA, str(int(LEASE_SECONDS * 1000))),
            )
            connection.commit()
            on_failure.pop_all()
        return connection

    def _open_file(self) -> sqlite3.Connection:
        try:
            with suppress(FileExistsError):  # SQLite gives its log the same permissions
                os.close(os.open(self._path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        except OSError as error:
            raise StoreError(f"{self.label} can't be made: {error.strerror}.") from None
        with ExitStack() as on_failure:
            connection = sqlite3.connect(self._path, timeout=1, check_same_thread=False)
            on_failure.callback(connection.close)
            # The lock lasts as long as the connection, which keeps a second command out.
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            self._claim(connection)
            for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
                connection.execute(f"PRAGMA {pragma}")
            on_failure.pop_all()
        return connection

    def _claim(self, connection: sqlite3.Connection) -> None:
        try:
            [mark] = connection.execute("PRAGMA application_id").fetchone()
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_NOTADB:
                raise
            mark = None
        if mark == _APPLICATION_ID:
            return
        if self._path.stat().st_size:
            raise SetupError(f"{self._path} exists, and isn't a queue. Name another with --queue.")
        connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")

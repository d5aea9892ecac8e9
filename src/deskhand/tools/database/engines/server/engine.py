"""The life of a connection to a server: opened, lent for one transaction, cancelled, reopened."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Generic

from deskhand.core.escaping import printable
from deskhand.tools.database.engines.base import Engine, T
from deskhand.tools.database.engines.server.address import Address
from deskhand.tools.database.engines.server.pool import C, Pool, discard
from deskhand.tools.database.errors import Unavailable
from deskhand.tools.database.stop import Stop


class ServerEngine(Engine, Generic[C]):
    """A subclass fills in the driver's steps, and does all its work through `_use`."""

    #: What the driver raises. These never get out, since they may hold the password.
    driver_errors: tuple[type[Exception], ...]

    def __init__(self, address: Address, tables: Iterable[str] | None) -> None:
        super().__init__(address.database or self.dialect.title.lower(), tables)
        self._address = address
        self._pool: Pool[C] = Pool()

    def close(self) -> None:
        self._pool.close()

    @abstractmethod
    def _connect(self, stop: Stop) -> C:
        """Open a new connection."""

    @abstractmethod
    def _begin(self, connection: C, stop: Stop) -> None:
        """Start a read-only transaction that the server ends when `stop` is due."""

    @abstractmethod
    def _end(self, connection: C) -> bool:
        """Roll back, and say whether the connection is fit for another query."""

    @abstractmethod
    def _cancel(self, connection: C) -> None:
        """Stop the connection's query on the server. Another thread calls this."""

    @abstractmethod
    def _translate(self, error: Exception) -> Exception:
        """A ToolError or TimeoutError for one of `driver_errors`."""

    def _use(self, work: Callable[[C], T], stop: Stop) -> T:
        connection = self._begun(stop)
        cancelled = threading.Event()

        def cancel() -> None:
            cancelled.set()
            with suppress(*self.driver_errors):  # the server's own timeout remains
                self._cancel(connection)

        try:
            with stop.calling(cancel):
                stop.check()
                return work(connection)
        except self.driver_errors as error:
            failure = TimeoutError() if stop.is_due() else self._translate(error)
        except KeyboardInterrupt:
            cancel()
            raise
        finally:
            # A cancellation that arrives late would hit the connection's next query.
            self._release(connection, reusable=not cancelled.is_set())
        raise failure

    def _begun(self, stop: Stop) -> C:
        """Beginning also shows whether an idle connection still lives."""
        while True:
            stop.check()
            connection = idle = self._pool.take()
            try:
                connection = self._connect(stop) if idle is None else idle
                self._begin(connection, stop)
                return connection
            except BaseException as error:
                if connection is not None:
                    discard(connection)
                if not isinstance(error, self.driver_errors):
                    raise
                cause = self._address.safe(str(error))
            if idle is None:
                raise Unavailable(
                    f"Can't connect to the {self.dialect.title} database {printable(self.name)}: "
                    f"{cause}. Check the URL, the account, and that the server is running."
                )

    def _release(self, connection: C, reusable: bool) -> None:
        with suppress(*self.driver_errors):
            if reusable and self._end(connection):
                self._pool.keep(connection)
                return
        discard(connection)

"""Keeps a few idle connections for the next query."""

import os
import threading
import time
import weakref
from contextlib import suppress
from typing import Generic, Protocol, TypeVar

_MAX_IDLE = 4
# Firewalls forget idle connections without a word, and a query on one would hang.
_IDLE_SECONDS = 60


class Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=Closable)


class Pool(Generic[C]):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[tuple[C, float]] = []
        self._process = os.getpid()
        weakref.finalize(self, _close_all, self._idle, self._process)

    def take(self) -> C | None:
        with self._lock:
            while self._idle and self._process == os.getpid():  # a fork must not share sockets
                connection, since = self._idle.pop()
                if time.time() - since < _IDLE_SECONDS:  # this clock runs on while a laptop sleeps
                    return connection
                discard(connection)
        return None

    def keep(self, connection: C) -> None:
        with self._lock:
            if len(self._idle) < _MAX_IDLE and self._process == os.getpid():
                self._idle.append((connection, time.time()))
                return
        discard(connection)

    def close(self) -> None:
        with self._lock:
            _close_all(self._idle, self._process)


def discard(connection: Closable) -> None:
    with suppress(Exception):  # it may be broken, or closed already
        connection.close()


def _close_all(idle: list[tuple[C, float]], process: int) -> None:
    while idle and process == os.getpid():
        discard(idle.pop()[0])

"""Opens connections, and sets up the transaction that each call runs in."""

import math
from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo

from deskhand.tools.database.engines.postgres import values
from deskhand.tools.database.engines.server.address import Address
from deskhand.tools.database.stop import Stop

Connection = psycopg.Connection[tuple[Any, ...]]

_CONNECT_SECONDS = 8
_LOCK_WAIT_MS = 5_000
_LONGEST_MS = 2**31 - 1
_DEFAULTS = {
    "fallback_application_name": "deskhand",
    "keepalives_idle": "15",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}
# All is LOCAL, so nothing stays behind on a connection that a pooler lends to others. Our own
# queries run with a bare search path, where nobody's function can stand in for a built-in one.
_BEGIN = """
    BEGIN READ ONLY;
    SET LOCAL statement_timeout = {ms};
    SET LOCAL lock_timeout = {lock_ms};
    SET LOCAL standard_conforming_strings = on;
    SET LOCAL DateStyle = ISO;
    SET LOCAL IntervalStyle = postgres;
    SET LOCAL extra_float_digits = 3;
    SET LOCAL search_path = pg_catalog, pg_temp
"""


def connect(address: Address, stop: Stop) -> Connection:
    """What the URL leaves out comes from PGHOST, PGPASSWORD, ~/.pgpass and the like, as in psql."""
    parts = {
        "host": address.host,
        "port": str(address.port or ""),
        "user": address.user,
        "password": address.password,
        "dbname": address.database,
        "connect_timeout": str(math.ceil(max(min(stop.remaining(), _CONNECT_SECONDS), 1))),
    }
    settings = _DEFAULTS | {name: part for name, part in parts.items() if part} | address.options
    connection = psycopg.connect(
        make_conninfo("", **settings | {"client_encoding": "UTF8"}),
        autocommit=True,
        prepare_threshold=None,
    )
    values.keep_exact(connection.adapters)
    return connection


def begin(connection: Connection, stop: Stop) -> None:
    ms = math.ceil(max(min(stop.remaining() * 1000, _LONGEST_MS), 1))  # 0 would mean no limit
    connection.execute(_BEGIN.format(ms=ms, lock_ms=_LOCK_WAIT_MS))


def use_own_path(connection: Connection) -> None:
    connection.execute("SET LOCAL search_path = pg_catalog, pg_temp")


def use_account_path(connection: Connection) -> None:
    connection.execute("SET LOCAL search_path TO DEFAULT")

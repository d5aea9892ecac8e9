"""PostgreSQL, through psycopg."""

from collections.abc import Sequence

from deskhand.core import extras
from deskhand.tools.database.engines.base import Engine
from deskhand.tools.database.engines.server.address import Address


def open_source(location: str, tables: Sequence[str] | None) -> Engine:
    address = Address.parse(location)
    extras.require("postgres", "psycopg")
    from deskhand.tools.database.engines.postgres.engine import Postgres

    return Postgres(address, tables)

"""The tables that stand beside DBOS's. Any text from outside is in them as JSON."""

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from deskhand.apps.batch.database import SCHEMA, Database
from deskhand.core.errors import StoreError

#: Raise it when these tables, a step's record or the order of a row's steps changes.
FORMAT_VERSION = 1

_CREATION_LOCK = int.from_bytes(b"deskhand")
_tables = sa.MetaData()


def _count(name: str, kind: type[sa.Integer | sa.Double[float]] = sa.Integer) -> sa.Column[float]:
    return sa.Column(name, kind, nullable=False, server_default="0")


versions = sa.Table("format", _tables, _count("version"))

batches = sa.Table(
    "batches",
    _tables,
    sa.Column("id", sa.Text, primary_key=True),  # also the name of its DBOS queue
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("inputs", sa.Text, nullable=False),  # a digest; empty while it is being discarded
    sa.Column("setup", sa.Text, nullable=False),  # a digest for each part
    sa.Column("stopped", sa.Text, nullable=False),
    sa.Column("max_cost", sa.Double),
    sa.Column("requests_per_minute", sa.Double),
    _count("total"),
    _count("created", sa.Double),
    _count("next_request", sa.Double),
)

rows = sa.Table(
    "batch_rows",
    _tables,
    sa.Column("batch", sa.Text, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    _count("attempt"),
    _count("queued"),
    _count("failed"),
    _count("spent", sa.Double),
    _count("spent_earlier", sa.Double),  # by attempts that failed
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("question", sa.Text, nullable=False),
    sa.Column("outcome", sa.Text),
)
# A literal, since a partial index is no use to a query with a parameter in its place.
IS_WAITING = sa.text("queued = 0")
sa.Index(
    "waiting", rows.c.batch, rows.c.number, sqlite_where=IS_WAITING, postgresql_where=IS_WAITING
)

# A batch's totals are the sum of these. With one for each worker, no worker waits for another.
tallies = sa.Table(
    "tallies",
    _tables,
    sa.Column("batch", sa.Text, primary_key=True),
    sa.Column("worker", sa.Text, primary_key=True),
    _count("done"),
    _count("failed"),
    _count("unpriced"),
    _count("cost", sa.Double),
)

leases = sa.Table(
    "leases",
    _tables,
    sa.Column("worker", sa.Text, primary_key=True),
    sa.Column("batch", sa.Text, nullable=False),
    _count("expires", sa.Double),
)

# What a resumed row must find as it was, outside its steps: briefings, which rows mostly share, and
# the verdicts of a tutor or an approver.
memos = sa.Table(
    "memos",
    _tables,
    sa.Column("batch", sa.Text, primary_key=True),
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("memo", sa.Text, nullable=False),
)

#: DBOS's own. It is only read.
workflows = sa.table(
    "workflow_status", *map(sa.column, ("workflow_uuid", "queue_name", "status", "executor_id"))
)


def upsert(connection: sa.Connection, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    return (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(table)  # type: ignore[no-any-return]


def create(database: Database) -> None:
    def in_one_go(connection: sa.Connection) -> int:
        if database.is_shared:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_CREATION_LOCK)))
            if not sa.inspect(connection).has_schema(SCHEMA):
                connection.execute(sa.schema.CreateSchema(SCHEMA))
        else:
            connection.exec_driver_sql("BEGIN IMMEDIATE")  # the driver begins none for DDL
        if not sa.inspect(connection).has_table(versions.name):
            _tables.create_all(connection, checkfirst=False)
            connection.execute(versions.insert().values(version=FORMAT_VERSION))
        return int(connection.execute(versions.select()).scalar_one())

    if (found := database.run(in_one_go)) != FORMAT_VERSION:
        raise StoreError(
            f"{database.label} has format version {found}, and this Deskhand uses "
            f"{FORMAT_VERSION}. Use the Deskhand that made it, or another --queue."
        )

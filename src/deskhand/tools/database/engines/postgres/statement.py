"""Makes the text that the server runs: the query as written, inside a SELECT of ours.

Only a single query can stand in those brackets, and no row leaves them that is too large to hold.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import psycopg
import sqlglot
from psycopg import pq
from psycopg.sql import Literal
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import TokenType

from deskhand.core.errors import ToolError
from deskhand.tools.database import placeholders
from deskhand.tools.database.engines.postgres.session import Connection
from deskhand.tools.database.errors import NotAQuery

MAX_ROW_BYTES = 32_000_000
TOO_LARGE = "deskhand: row too large: "

_STARTS = {TokenType.SELECT, TokenType.WITH, TokenType.VALUES, TokenType.TABLE, TokenType.L_PAREN}
_BYTEA, _TEXT, _VARCHAR, _NUMERIC = 17, 25, 1043, 1700
_SHORT_VARCHAR = 1_000
_SMALL_ROWS_AT_ONCE = 100


class Field(NamedTuple):
    name: str
    type: int
    is_small: bool


def body(sql: str, parameters: Sequence[Any], connection: Connection) -> str:
    """The query with its values in place, and without the semicolon that may end it."""
    if "\0" in sql:
        raise ToolError("The SQL holds a NUL character, which PostgreSQL can't take. Remove it.")
    with suppress(TokenError):  # the server says what is wrong
        tokens = sqlglot.tokenize(sql, "postgres")
        if not tokens or tokens[0].token_type not in _STARTS:
            raise NotAQuery
        while tokens[-1].token_type is TokenType.SEMICOLON:
            sql = sql[: tokens.pop().start]
    first, *rest = placeholders.split(sql, "postgres", len(parameters))
    return first + "".join(
        _literal(value, connection) + piece for value, piece in zip(parameters, rest, strict=True)
    )


def _literal(value: Any, connection: Connection) -> str:
    # Bound values would need a type that the server can't always infer, as in concat(?, name).
    try:
        text = Literal(value).as_string(connection).strip()
    except psycopg.Error:
        raise ToolError("Give `parameters` one string, number or null for each ?.") from None
    return f" ({text}) " if text.startswith("-") else f" {text} "


def describe(connection: Connection, sql: str) -> list[Field]:
    """Have the server parse one statement and resolve its names. Nothing is planned or run."""
    _succeeded(connection.pgconn.prepare(b"", sql.encode()))
    result = _succeeded(connection.pgconn.describe_prepared(b""))
    if not result.nfields:
        raise NotAQuery
    return [
        Field((result.fname(i) or b"").decode(), result.ftype(i), _is_small(result, i))
        for i in range(result.nfields)
    ]


def _succeeded(result: pq.abc.PGresult) -> pq.abc.PGresult:
    if result.status != pq.ExecStatus.COMMAND_OK:
        raise psycopg.errors.error_from_result(result)
    return result


def _is_small(result: pq.abc.PGresult, i: int) -> bool:
    is_short = result.ftype(i) == _VARCHAR and 0 < result.fmod(i) <= _SHORT_VARCHAR
    return is_short or result.fsize(i) > 0 or result.ftype(i) == _NUMERIC


def bounded(sql: str, fields: Sequence[Field]) -> str:
    # OFFSET 0 keeps the planner from merging the two, which would compute each value twice.
    names = ", ".join(f"c{i}" for i in range(len(fields)))
    query = f"SELECT * FROM (SELECT * FROM (\n{sql}\n) AS q({names}) OFFSET 0) AS q"
    sizes = [_size(f"c{i}", field) for i, field in enumerate(fields) if not field.is_small]
    if not sizes:
        return query
    size = " OPERATOR(pg_catalog.+) ".join(sizes)
    # SQL has no way to raise an error but to cause one.
    return (
        f"{query} WHERE CASE WHEN ({size}) OPERATOR(pg_catalog.<) {MAX_ROW_BYTES} THEN true "
        f"ELSE pg_catalog.concat('{TOO_LARGE}', {sizes[0]})::boolean END"
    )


def _size(name: str, field: Field) -> str:
    value = name if field.type in (_BYTEA, _TEXT, _VARCHAR) else f"pg_catalog.concat({name})"
    return f"COALESCE(pg_catalog.octet_length({value}), 0)::bigint"


def rows_at_once(fields: Sequence[Field]) -> int:
    are_small = all(field.is_small for field in fields)
    return _SMALL_ROWS_AT_ONCE if are_small and psycopg.capabilities.has_stream_chunked() else 1

"""Parses a query for hints. Safety never rests on this: that is the guard's job."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import TokenType

from deskhand.core.errors import ToolError
from deskhand.tools.database import guard, placeholders
from deskhand.tools.database.dialect import Dialect
from deskhand.tools.database.quoting import literal

_NUMBER = re.compile(r"\d{0,5}")
_MAX_VALUE_CHARS = 500


def parse(sql: str, parameters: Sequence[Any], dialect: Dialect) -> exp.Expr | None:
    """The query with its text parameters in their places, or None if it can't be read."""
    try:
        sql = placeholders.spaced(sql, dialect.parser)
        return guard.parse(_filled(sql, parameters, dialect) if parameters else sql, dialect)
    except (ToolError, SqlglotError):
        return None


def _filled(sql: str, parameters: Sequence[Any], dialect: Dialect) -> str:
    values, unnumbered = dict(enumerate(parameters, 1)), itertools.count(1)
    pieces, done = [], 0
    for token in sqlglot.tokenize(sql, dialect.parser):
        if token.token_type is TokenType.PLACEHOLDER and (
            number := _NUMBER.match(sql, token.end + 1)
        ):
            value = values.get(int(number[0]) if number[0] else next(unnumbered))
            is_text = isinstance(value, str) and len(value) <= _MAX_VALUE_CHARS
            pieces += [sql[done : token.start], literal(str(value), dialect) if is_text else "NULL"]
            done = number.end()
    return " ".join([*pieces, sql[done:]])

"""Finds the ? placeholders of a query: not those in strings or comments, nor JSON's ? operator."""

from itertools import pairwise

import sqlglot
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import TokenType

from deskhand.core.errors import ToolError

_OPERAND_ENDS = {
    TokenType.VAR,
    TokenType.IDENTIFIER,
    TokenType.STRING,
    TokenType.NUMBER,
    TokenType.R_PAREN,
    TokenType.R_BRACKET,
    TokenType.JSONB,
    TokenType.HSTORE,
}
# Keywords that sqlglot reads as plain words.
_BEFORE_VALUE = {"zone", "placing", "to", "by", "both", "leading", "trailing"}


def split(sql: str, parser: str, count: int) -> list[str]:
    """The `count + 1` pieces of text around the placeholders. `parser` is a `Dialect.parser`."""
    if not count:
        return [sql]
    marks = _marks(sql, parser)
    places = list(marks) if len(marks) == count else [at for at in marks if marks[at]]
    if len(places) != count:
        raise ToolError(
            f"The SQL has {len(places)} ? placeholders, but `parameters` has {count} values. "
            "Give one string, number or null for each ?."
        )
    return _around(sql, places)


def spaced(sql: str, parser: str) -> str:
    """Part placeholders from what follows, since sqlglot takes ?:: and ?| for operators."""
    if "?:" not in sql and "?|" not in sql:
        return sql
    marks = _marks(sql, parser)
    return "? ".join(_around(sql, [at for at in marks if marks[at] and sql[at + 1 :][:1] in ":|"]))


def _marks(sql: str, parser: str) -> dict[int, bool]:
    """Where each bare ? is, and whether a value is due there."""
    try:
        tokens = sqlglot.tokenize(sql, parser)
    except TokenError:
        raise ToolError("A quote or a comment isn't closed. Correct the SQL.") from None
    return {
        token.start: before.token_type not in _OPERAND_ENDS or before.text.lower() in _BEFORE_VALUE
        for before, token in pairwise(tokens)
        if sql[token.start] == "?" and token.text.startswith("?") and token.end - token.start < 3
        if token.token_type not in _OPERAND_ENDS
    }


def _around(sql: str, places: list[int]) -> list[str]:
    return [sql[a + 1 : b] for a, b in zip([-1, *places], [*places, len(sql)], strict=True)]

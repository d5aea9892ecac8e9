"""Mends the slips that small models make again and again, where what they meant is plain."""

import calendar
import re
from collections.abc import Iterator, Mapping

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.scope import traverse_scope
from sqlglot.tokenizer_core import Token, TokenType

from deskhand.tools.database.dialect import Dialect
from deskhand.tools.database.lineage import Lineage, Origin
from deskhand.tools.database.quoting import literal
from deskhand.tools.database.tutor.edits import Edit, replacing, written
from deskhand.tools.database.tutor.view import View

_GLUED = re.compile(
    r"""'[^']*'|"[^"]*"|\b(SELECT|DISTINCT|FROM|JOIN|ON|WHERE|AND|OR|BY|AS|THEN|WHEN)(?=[一-鿿])"""
)
_DAY = re.compile(r"(\d{4})-(0[1-9]|1[0-2])-(\d\d)")
_DIVIDES_WHOLE = ("sqlite", "postgres")
_FACTORS = {TokenType.STAR, TokenType.SLASH}


def unglued(sql: str) -> str:
    """FROM订单 needs a space."""
    return _GLUED.sub(lambda match: f"{match[0]} " if match[1] else match[0], sql)


def edits(query: exp.Expr, sql: str, question: str, view: View) -> Iterator[Edit]:
    tokens = sqlglot.tokenize(sql, view.dialect.parser)
    yield from _any_of_several(query, tokens)
    if view.dialect.parser in _DIVIDES_WHOLE:
        yield from _exact_divisions(tokens)
    tables = {key: wide.table for key, wide in view.wides().items()}
    lineage, remarks = Lineage(tables, view.dialect), view.remarks(tables.values()) or {}
    for scope in traverse_scope(query):
        for text in (node for node in scope.walk() if node.is_string and "start" in node.meta):
            column = text.parent.this if text.parent else None
            if isinstance(column, exp.Column) and len(found := lineage.origins(column, scope)) == 1:
                yield from _whole_days(text, column, sql, question, found[0], remarks, view.dialect)
                yield from _stored_spelling(text, found[0], view)


def _any_of_several(query: exp.Expr, tokens: list[Token]) -> Iterator[Edit]:
    """x = (SELECT id ...) takes only the first of several rows on SQLite, and fails elsewhere."""
    for equality in query.find_all(exp.EQ):
        inner = equality.expression.this if isinstance(equality.expression, exp.Subquery) else None
        if not isinstance(inner, exp.Select) or inner.args.get("limit") or inner.find(exp.AggFunc):
            continue
        if isinstance(left := equality.this, exp.Column):
            after = next(token for token in tokens if token.start >= replacing(left, "").end)
            if after.token_type is TokenType.EQ:
                yield Edit(after.start, after.end + 1, " IN ")


def _exact_divisions(tokens: list[Token]) -> Iterator[Edit]:
    """7 / 2 is 3 on these engines. year / 10 * 10 means it, and is left alone."""
    is_exact = [False]  # of the product so far, at each depth of brackets
    for place, token in enumerate(tokens):
        kind, ahead = token.token_type, [each.text for each in tokens[place + 1 : place + 4]]
        if kind is TokenType.L_PAREN:
            is_exact.append(False)
        elif kind is TokenType.R_PAREN and len(is_exact) > 1:
            is_exact.pop()
        elif kind is TokenType.NUMBER and "." in token.text:
            is_exact[-1] = True
        elif kind is TokenType.SLASH and ahead:
            is_bucket = ahead[0].isdigit() and ahead[1:] == ["*", ahead[0]]
            if not (is_exact[-1] or is_bucket or re.fullmatch(r"\d*\.\d*", ahead[0])):
                yield Edit(token.start, token.start, "* 1.0 ")
                is_exact[-1] = True
        elif kind not in (*_FACTORS, TokenType.VAR, TokenType.NUMBER, TokenType.DOT):
            is_exact[-1] = False


def _whole_days(
    text: exp.Expr,
    column: exp.Column,
    sql: str,
    question: str,
    origin: Origin,
    remarks: Mapping[tuple[str, str], str],
    dialect: Dialect,
) -> Iterator[Edit]:
    """A period's last day belongs to it, and so do that day's hours."""
    if not (day := _DAY.fullmatch(text.name)):
        return
    year, month, number = map(int, day.groups())
    is_last = number == calendar.monthrange(year, month)[1]
    if (
        isinstance(text.parent, exp.LT)
        and is_last
        and not re.search(rf"\b{number}|{number}[日号]", question)
    ):
        yield replacing(text, f"'{year + month // 12}-{month % 12 + 1:02}-01'")
        return
    spelling = remarks.get((origin.table.full_name, origin.column.name), "")
    has_hours = spelling.startswith("YYYY-MM-DD") and "HH" in spelling
    has_hours |= dialect.parser != "sqlite" and "time" in origin.column.type.lower()
    if has_hours and isinstance(text.parent, exp.EQ | exp.LTE | exp.Between):
        form = "date({})" if dialect.parser == "sqlite" else "CAST({} AS DATE)"
        yield replacing(column, form.format(written(column, sql)))


def _stored_spelling(text: exp.Expr, origin: Origin, view: View) -> Iterator[Edit]:
    """'In Transit' for 'in_transit'."""
    if isinstance(text.parent, exp.EQ | exp.NEQ | exp.In):
        stored = [m.value for m in view.spellings(text.name) if (m.table, m.column) == origin]
        if len(stored) == 1 and stored != [text.name]:
            yield replacing(text, literal(stored[0], view.dialect))

"""Mends the slips that small models make again and again, where what they meant is plain."""

import calendar
import re
from collections.abc import Iterator

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.scope import traverse_scope
from sqlglot.tokenizer_core import Token, TokenType

from deskhand.tools.database.lineage import Lineage, Origin
from deskhand.tools.database.quoting import literal
from deskhand.tools.database.tutor import divisions
from deskhand.tools.database.tutor.edits import Edit, replacing, written
from deskhand.tools.database.tutor.view import View

_GLUED = re.compile(
    r"""'[^']*'|"[^"]*"|`[^`]*`|\b(SELECT|DISTINCT|FROM|JOIN|ON|WHERE|AND|OR|BY|AS|THEN|WHEN)(?=[一-鿿])"""
)
_DAY = re.compile(r"(\d{4})-(0[1-9]|1[0-2])-(\d\d)")
_BY_THE_DAY = re.compile(
    r"(?i)\b(?:(?:to|yester)day|tomorrow|eve|(?:last|final) day)\b|[今昨明一]天"
)


def unglued(sql: str) -> str:
    """FROM订单 needs a space."""
    return _GLUED.sub(lambda match: f"{match[0]} " if match[1] else match[0], sql)


def edits(query: exp.Expr, sql: str, question: str, view: View) -> Iterator[Edit]:
    tokens = sqlglot.tokenize(sql, view.dialect.parser)
    yield from _any_of_several(query, tokens)
    yield from _only_the_hits(query)
    if view.dialect.parser in divisions.PARSERS:
        yield from divisions.edits(query, tokens)
    lineage = Lineage({key: wide.table for key, wide in view.wides().items()}, view.dialect)
    for scope in traverse_scope(query):
        for text in (node for node in scope.walk() if node.is_string and "start" in node.meta):
            column = text.parent.this if text.parent else None
            if isinstance(column, exp.Column) and len(found := lineage.origins(column, scope)) == 1:
                yield from _whole_days(text, column, sql, question, found[0], view)
                yield from _stored_spelling(text, question, found[0], view)


def _any_of_several(query: exp.Expr, tokens: list[Token]) -> Iterator[Edit]:
    """x = (SELECT id ...) takes only the first of several rows on SQLite, and fails elsewhere."""
    for equality in query.find_all(exp.EQ):
        inner = equality.expression.this if isinstance(equality.expression, exp.Subquery) else None
        if not isinstance(inner, exp.Select) or inner.find(exp.AggFunc):
            continue
        if inner.args.get("limit") or inner.args.get("order"):  # it means the first
            continue
        if isinstance(left := equality.this, exp.Column):
            after = next(token for token in tokens if token.start >= replacing(left, "").end)
            if after.token_type is TokenType.EQ:
                yield Edit(after.start, after.end + 1, " IN ")


def _only_the_hits(query: exp.Expr) -> Iterator[Edit]:
    """COUNT(CASE WHEN ... THEN 1 ELSE 0 END) counts every row."""
    for count in query.find_all(exp.Count):
        otherwise = count.this.args.get("default") if isinstance(count.this, exp.Case) else None
        if isinstance(otherwise, exp.Literal) and otherwise.is_int and otherwise.name == "0":
            yield replacing(otherwise, "NULL")


def _whole_days(
    text: exp.Expr, column: exp.Column, sql: str, question: str, origin: Origin, view: View
) -> Iterator[Edit]:
    """A period's last day belongs to it, and so do that day's hours."""
    test, is_sqlite = text.parent, view.dialect.parser == "sqlite"
    if not (day := _DAY.fullmatch(text.name)):
        return
    year, month, number = map(int, day.groups())
    if isinstance(test, exp.LT):
        # The 31st is the right limit for "before the 31st", and for "on the 30th".
        is_meant = _names(number, question) or _names(number - 1, question)
        if number == calendar.monthrange(year, month)[1] and not is_meant:
            yield replacing(text, f"'{year + month // 12}-{month % 12 + 1:02}-01'")
        return
    if isinstance(test, exp.Between):
        if text is not test.args["high"] or not _DAY.fullmatch(test.args["low"].name):
            return
    elif not isinstance(test, exp.EQ | exp.LTE):
        return
    if number == 1 and not isinstance(test, exp.EQ) and not _names(number, question):
        return  # it stands for the midnight that ends a period
    spelling = (view.remarks() or {}).get((origin.table.full_name, origin.column.name), "")
    has_hours = spelling.startswith("YYYY-MM-DD") and "HH" in spelling
    if has_hours or (not is_sqlite and "time" in origin.column.type.lower()):
        # SQLite's date() would give the day in UTC.
        form = "substr({}, 1, 10)" if is_sqlite else "CAST({} AS DATE)"
        yield replacing(column, form.format(written(column, sql)))


def _names(day: int, question: str) -> bool:
    """Whether the question may be about that day of a month."""
    number = rf"(?<![\dA-Za-z])0?{day}(?![\d月季])"
    return bool(re.search(number, question) or _BY_THE_DAY.search(question))


def _stored_spelling(text: exp.Expr, question: str, origin: Origin, view: View) -> Iterator[Edit]:
    """'In Transit' for 'in_transit'."""
    is_compared = isinstance(text.parent, exp.EQ | exp.NEQ | exp.In)
    if is_compared and (stored := view.stored_spelling(text.name, origin, question)):
        yield replacing(text, literal(stored, view.dialect))

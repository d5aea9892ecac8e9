"""Finds where a query compares a stored column with a piece of text."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sqlglot import exp
from sqlglot.optimizer.scope import Scope, traverse_scope

from deskhand.tools.database.catalog import Table
from deskhand.tools.database.dialect import Dialect
from deskhand.tools.database.lineage import Lineage, Origin

_EQUALITIES = (exp.EQ, exp.NEQ, exp.Is, exp.NullSafeEQ, exp.NullSafeNEQ)
_FUNCTIONS = (exp.Lower, exp.Upper, exp.Trim)


@dataclass(frozen=True, slots=True)
class TextFilter:
    """A negated one counts too: `<> 'canceled'` goes as wrong where the data says 'cancelled'.

    Attributes:
        origins: The stored columns behind the compared one. A union gives it several.
        functions: What the query applies to the column, innermost first.
        operator: =, LIKE or ILIKE.
    """

    origins: tuple[Origin, ...]
    functions: tuple[str, ...]
    operator: str
    value: str
    escape: str = ""


def find(query: exp.Expr, tables: Mapping[str, Table], dialect: Dialect) -> Iterator[TextFilter]:
    """`tables` has the allowed tables by key."""
    lineage = Lineage(tables, dialect)
    for scope in traverse_scope(query):
        for node in scope.walk():
            for subject, other in _comparisons(node):
                if found := _filter(node, subject, other, scope, lineage):
                    yield found


def _comparisons(node: exp.Expr) -> list[tuple[exp.Expr, exp.Expr]]:
    if isinstance(node, exp.In):
        return [(node.this, item) for item in node.expressions]
    if isinstance(node, exp.Case) and node.this:
        return [(node.this, branch.this) for branch in node.args["ifs"]]
    if not isinstance(node, (*_EQUALITIES, exp.Like, exp.ILike)):
        return []
    if isinstance(node.expression, exp.Any | exp.All):
        array = node.expression.this.unnest()
        return [(node.this, item) for item in array.expressions if isinstance(array, exp.Array)]
    pairs = [(node.this, node.expression), (node.expression, node.this)]
    return pairs if isinstance(node, _EQUALITIES) else pairs[:1]


def _filter(
    node: exp.Expr, subject: exp.Expr, other: exp.Expr, scope: Scope, lineage: Lineage
) -> TextFilter | None:
    value, (column, functions) = _text(other), _unwrapped(subject)
    if not value or not value.strip("%_ ") or not isinstance(column, exp.Column):
        return None
    origins = lineage.origins(column, scope)
    if not origins or not all(c.may_hold_text or c.is_enum for _, c in origins):
        return None
    if isinstance(other, exp.Collate) or subject.find(exp.Collate):
        value, functions = value.lower(), (*functions, "lower")
    operator = node.key.upper() if isinstance(node, exp.Like | exp.ILike) else "="
    escape = _text(node.parent.expression) if isinstance(node.parent, exp.Escape) else ""
    return TextFilter(origins, functions, operator, value, escape or "")


def _unwrapped(node: exp.Expr) -> tuple[exp.Expr, tuple[str, ...]]:
    functions: list[str] = []
    while True:
        if isinstance(node, _FUNCTIONS) and not node.expression:
            functions.insert(0, node.key)
        elif not _keeps_text(node) and not _only_fills_nulls(node):
            return node, tuple(functions)
        node = node.this


def _only_fills_nulls(node: exp.Expr) -> bool:
    """COALESCE(x, ''). Any other fallback may be the very text that is looked for."""
    return isinstance(node, exp.Coalesce) and all(_text(each) == "" for each in node.expressions)


def _keeps_text(node: exp.Expr) -> bool:
    is_cast = isinstance(node, exp.Cast) and node.to.is_type(*exp.DataType.TEXT_TYPES)
    return is_cast or isinstance(node, exp.Paren | exp.Collate)


def _text(node: exp.Expr) -> str | None:
    """The value of a string, or of a simple expression of strings such as '%' || 'a'."""
    if node.is_string or isinstance(node, exp.National):
        return node.name
    if _keeps_text(node):
        return _text(node.this)
    if isinstance(node, exp.Lower | exp.Upper) and (text := _text(node.this)) is not None:
        return text.lower() if isinstance(node, exp.Lower) else text.upper()
    if isinstance(node, exp.DPipe | exp.Concat):
        parts = [_text(part) for part in node.expressions or node.flatten()]
        return None if None in parts else "".join(filter(None, parts))
    return None

"""7 / 2 is 3 on SQLite and PostgreSQL, which a small model seldom means."""

import re
from collections.abc import Iterator
from itertools import pairwise

from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

from deskhand.tools.database.tutor.edits import Edit

PARSERS = ("sqlite", "postgres")

_IN_A_PRODUCT = {TokenType.STAR, TokenType.SLASH, TokenType.VAR, TokenType.NUMBER, TokenType.DOT}
_TAKE_WHOLE = (exp.EQ, exp.NEQ, exp.In, exp.Group, exp.Limit, exp.Offset, exp.Mod, exp.DPipe)
_TAKE_ANY = (exp.Predicate, exp.Round, exp.Sum, exp.Avg, exp.Order)


def edits(query: exp.Expr, tokens: list[Token]) -> Iterator[Edit]:
    whole = set(_whole_divisors(query))
    is_exact = [False]  # of the product so far, at each depth of brackets
    for token, after in pairwise(tokens):
        kind = token.token_type
        if kind is TokenType.L_PAREN:
            is_exact.append(False)
        elif kind is TokenType.R_PAREN and len(is_exact) > 1:
            is_exact.pop()
        elif kind is TokenType.NUMBER and "." in token.text:
            is_exact[-1] = True
        elif kind is TokenType.SLASH:
            if not (is_exact[-1] or after.start in whole or re.fullmatch(r"\d*\.\d*", after.text)):
                yield Edit(token.start, token.start, "* 1.0 ")
                is_exact[-1] = True
        elif kind not in _IN_A_PRODUCT:
            is_exact[-1] = False


def _whole_divisors(query: exp.Expr) -> Iterator[int]:
    """Where the numbers stand that make a decade, a quarter or the place of a middle row."""
    divisions = [each for each in query.find_all(exp.Div) if each.expression.is_int]
    meant = [each for each in divisions if _is_bucket(each) or any(map(_is_whole, _uses(each)))]
    return (each.expression.meta.get("start", -1) for each in divisions if each in meant)


def _is_bucket(division: exp.Div) -> bool:
    """year / 10 * 10, however it is bracketed."""
    above = division.parent
    while isinstance(above, exp.Paren):
        above = above.parent
    return isinstance(above, exp.Mul) and division.expression in (above.this, above.expression)


def _uses(division: exp.Div) -> Iterator[exp.Expr]:
    """Itself, and where the query refers to it by its alias or its place."""
    yield division
    select = division.parent_select
    if select is None or division.find(exp.AggFunc) or division.find_ancestor(*_TAKE_ANY):
        return
    group = select.args.get("group")
    for place, output in enumerate(select.selects, 1):
        if any(node is division for node in output.walk()):
            columns = division.root().find_all(exp.Column)
            yield from (c for c in columns if c.name.lower() == output.alias.lower())
            yield from (e for e in (group.expressions if group else ()) if e.name == str(place))


def _is_whole(node: exp.Expr) -> bool:
    while above := node.parent:
        if isinstance(above, exp.Cast) and above.to.is_type(*exp.DataType.INTEGER_TYPES):
            return True
        if isinstance(above, _TAKE_WHOLE):
            return not any("." in n.name for n in above.find_all(exp.Literal) if n.is_number)
        if isinstance(above, _TAKE_ANY):
            return False
        node = above
    return False

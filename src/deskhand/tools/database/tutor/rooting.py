"""Gives a SELECT the table that its columns are in, where it has none or the wrong one."""

from collections.abc import Iterable, Iterator, Mapping

import sqlglot
from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from deskhand.tools.database.dialect import Dialect
from deskhand.tools.database.lineage import table_key
from deskhand.tools.database.tutor.edits import Edit, replacing, written
from deskhand.tools.database.tutor.wide import Wide

_AFTER_FROM = {TokenType.WHERE, TokenType.GROUP_BY, TokenType.ORDER_BY, TokenType.LIMIT}
_AFTER_FROM |= {TokenType.HAVING, TokenType.UNION, TokenType.INTERSECT, TokenType.EXCEPT}


def narrowest(wides: Iterable[Wide], columns: Iterable[str]) -> Wide | None:
    """The table that gives all these columns, if every other that does so reaches it."""
    names = set(columns)
    able = [wide for wide in wides if all(wide.has(name) or wide.find(name) for name in names)]
    least = [wide for wide in able if all(wide.reach <= other.reach for other in able)]
    return least[0] if names and len(least) == 1 else None


def edits(query: exp.Expr, sql: str, wides: Mapping[str, Wide], dialect: Dialect) -> Iterator[Edit]:
    for select in query.find_all(exp.Select):
        columns, source = list(_read_by(select)), select.args.get("from_")
        names = {column.name for column in columns}
        if select.args.get("joins") or not names:
            continue
        if source is None:
            if _lacks_a_table(select, columns) and (wide := narrowest(wides.values(), names)):
                end = _end_of_list(select, sql, dialect)
                yield Edit(end, end, f" FROM {dialect.spell(wide.table.name, wide.table.schema)} ")
        elif select is query and isinstance(node := source.this, exp.Table):
            given = wides.get(table_key(node, dialect))
            if not given or not _is_safe(select, given):
                continue
            if (wide := narrowest(wides.values(), names)) and given.reach < wide.reach:
                name = dialect.spell(wide.table.name, wide.table.schema)
                alias = "" if node.alias else f" {written(node.this, sql)}"
                yield replacing(node, name + alias * any(column.table for column in columns))


def _lacks_a_table(select: exp.Select, columns: list[exp.Column]) -> bool:
    if any(column.table for column in columns):
        return False
    if select.parent:  # with no aggregate, it may well mean the outer row
        return any(total.parent_select is select for total in select.find_all(exp.AggFunc))
    in_ctes = {name.lower() for cte in select.ctes for name in cte.named_selects}
    return not any(column.name.lower() in in_ctes for column in columns)


def _read_by(select: exp.Select) -> Iterator[exp.Column]:
    aliases = {each.alias.lower() for each in select.selects}
    for column in select.find_all(exp.Column):
        is_alias = column.name.lower() in aliases and not column.find_ancestor(exp.Alias)
        if column.parent_select is select and not column.is_star and not is_alias:
            yield column


def _is_safe(select: exp.Select, given: Wide) -> bool:
    """The new table has more rows, so only figures that don't come from the old one may count."""
    totals = [node for node in select.find_all(exp.AggFunc) if node.parent_select is select]
    return bool(totals) and all(
        total.find(exp.Distinct)
        or any(not given.has(c.name) and not given.find(c.name) for c in total.find_all(exp.Column))
        for total in totals
    )


def _end_of_list(select: exp.Select, sql: str, dialect: Dialect) -> int:
    """Where FROM belongs."""
    first = min(replacing(column, "").start for column in _read_by(select))
    depth, depths = 0, []  # of each SELECT that is open
    tokens = sqlglot.tokenize(sql, dialect.parser)
    for token in tokens:
        kind = token.token_type
        if token.start < first and kind is TokenType.SELECT:
            depths.append(depth)
        is_level = bool(depths) and depth == depths[-1]
        if token.start > first and is_level and kind in {*_AFTER_FROM, TokenType.R_PAREN}:
            return token.start
        if token.start < first and is_level and kind is TokenType.R_PAREN:
            depths.pop()
        depth += {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}.get(kind, 0)
    return tokens[-1].end + 1  # a comment may follow

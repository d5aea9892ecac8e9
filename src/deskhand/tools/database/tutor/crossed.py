"""Mends conditions that compare the wrong rows: crossed keys, and a table against itself."""

from collections.abc import Iterator, Mapping

from sqlglot import exp
from sqlglot.optimizer.scope import Scope, traverse_scope

from deskhand.tools.database import keys
from deskhand.tools.database.dialect import Dialect
from deskhand.tools.database.lineage import table_key
from deskhand.tools.database.tutor.edits import Edit, replacing, written
from deskhand.tools.database.tutor.wide import Wide


def edits(query: exp.Expr, sql: str, wides: Mapping[str, Wide], dialect: Dialect) -> Iterator[Edit]:
    for scope in traverse_scope(query):
        tables = _tables_of(scope, wides, dialect)
        for inner in scope.subquery_scopes:
            if len(scope.selected_sources) == len(inner.selected_sources) == 1:
                inside = _tables_of(inner, wides, dialect)
                yield from _of_the_right_rows(inner, tables, inside, dialect)
        for test in (node for node in scope.walk() if isinstance(node, exp.EQ)):
            left, right = test.this, test.expression
            if isinstance(left, exp.Column) and isinstance(right, exp.Column):
                yield from _on_the_right_keys(left, right, sql, tables, dialect)
                yield from _against_the_outer_row(left, right, sql, scope)


def _tables_of(scope: Scope, wides: Mapping[str, Wide], dialect: Dialect) -> dict[str, Wide]:
    return {
        alias.lower(): wide
        for alias, (_, node) in scope.selected_sources.items()
        if isinstance(node, exp.Table) and (wide := wides.get(table_key(node, dialect)))
    }


def _of_the_right_rows(
    inner: Scope, outside: Mapping[str, Wide], inside: Mapping[str, Wide], dialect: Dialect
) -> Iterator[Edit]:
    """customer_id IN (SELECT id FROM orders) means the orders' customer_id."""
    select = inner.expression
    test = select.parent.parent if select.parent else None
    if not isinstance(select, exp.Select) or not isinstance(test, exp.In | exp.EQ):
        return
    wanted, given = test.this, select.selects[0]
    if isinstance(wanted, exp.Column) and isinstance(given, exp.Column):
        if not outside or not inside or select.args.get("group"):
            return
        if wanted.table.lower() not in ("", *outside) or given.table.lower() not in ("", *inside):
            return
        [upper], [lower] = outside.values(), inside.values()
        table = upper.identified_by(wanted.name)
        if table and _are_crossed(upper, wanted, lower, given) and (way := lower.way_to(table)):
            yield replacing(given.this, dialect.spell(way[0]))


def _on_the_right_keys(
    left: exp.Column, right: exp.Column, sql: str, tables: Mapping[str, Wide], dialect: Dialect
) -> Iterator[Edit]:
    """orders.id = customers.id, where one link leads from orders to customers."""
    for child, parent in ((left, right), (right, left)):
        lower, upper = tables.get(child.table.lower()), tables.get(parent.table.lower())
        if not lower or not upper or lower is upper or not (way := lower.way_to(upper.table)):
            continue
        if _are_crossed(lower, child, upper, parent):
            for column, name in zip((child, parent), way, strict=True):
                yield replacing(column.this, dialect.spell(name))
            return


def _are_crossed(wide: Wide, column: exp.Column, other: Wide, other_column: exp.Column) -> bool:
    """Whether they are keys of different tables. Two that are both called user_id never are."""
    if column.name.lower() == other_column.name.lower() and keys.subject(column.name):
        return False
    sides = wide.identified_by(column.name), other.identified_by(other_column.name)
    return None not in sides and sides[0] != sides[1]


def _against_the_outer_row(
    left: exp.Column, right: exp.Column, sql: str, scope: Scope
) -> Iterator[Edit]:
    """In (SELECT ... FROM t WHERE x = t.x) both are the inner x. An alias makes one the outer."""
    qualifier = (left.table or right.table).lower()
    if left.name.lower() != right.name.lower() or bool(left.table) == bool(right.table):
        return
    outer = {alias.lower() for alias in scope.parent.selected_sources} if scope.parent else ()
    nodes = [node for node, _ in scope.selected_sources.values()]
    is_alone = len(nodes) == 1 and isinstance(nodes[0], exp.Table) and not nodes[0].alias
    qualified = [c for c in scope.walk() if isinstance(c, exp.Column) and c.table]
    if (
        is_alone
        and nodes[0].name.lower() == qualifier
        and qualifier in outer
        and len(qualified) == 1
    ):
        yield replacing(nodes[0], f"{written(nodes[0], sql)} AS others")

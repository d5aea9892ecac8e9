"""Turns a query on wide tables into one on the real tables."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from sqlglot import exp
from sqlglot.optimizer.scope import Scope, traverse_scope

from deskhand.tools.database.dialect import Dialect
from deskhand.tools.database.lineage import table_key
from deskhand.tools.database.tutor.edits import Edit, replacing, written
from deskhand.tools.database.tutor.wide import Lookup, Wide


def joins_for(query: exp.Expr, sql: str, wides: Mapping[str, Wide], dialect: Dialect) -> list[Edit]:
    """Each table whose lookups are used becomes a subquery that has them. `wides` is by key."""
    edits: list[Edit] = []
    wanted: dict[int, dict[str, Lookup]] = defaultdict(dict)
    for scope in traverse_scope(query):
        for column in (node for node in scope.walk() if isinstance(node, exp.Column)):
            if not column.is_star and (found := _meant(column, scope, wides, dialect)):
                node, lookup = found
                name = written(column.this, sql)
                if column.table and column.table.lower() != node.alias_or_name.lower():
                    name = dialect.spell(f"{column.table}_{column.name}")
                    edits.append(replacing(column, name))
                wanted[id(node)][name] = lookup
    for node in query.find_all(exp.Table):
        if lookups := wanted.get(id(node)):
            alias = "" if node.alias else f" {written(node.this, sql)}"
            subquery = wides[table_key(node, dialect)].query(lookups, dialect)
            edits.append(replacing(node, f"({subquery}){alias}"))
    return edits


def _meant(
    column: exp.Column, scope: Scope, wides: Mapping[str, Wide], dialect: Dialect
) -> tuple[exp.Table, Lookup] | None:
    """Nothing if the name already stands for something."""
    qualifier, name = column.table.lower(), column.name.lower()
    if not qualifier and _is_an_output(column, scope):
        return None
    for around in _outwards(scope):
        sources = {alias.lower(): each for alias, (_, each) in around.selected_sources.items()}
        is_named = qualifier in sources
        seen = [sources[qualifier]] if is_named else list(sources.values())
        tables = [
            (node, wide)
            for node in seen
            if isinstance(node, exp.Table) and (wide := wides.get(table_key(node, dialect)))
        ]
        if is_named or not qualifier:
            queries = (each.expression for each in seen if isinstance(each, Scope))
            given = {
                n.lower() for q in queries if isinstance(q, exp.Query) for n in q.named_selects
            }
            if name in given or any(wide.has(name) for _, wide in tables):
                return None
        elif any(qualifier in map(str.lower, s.selected_sources) for s in _outwards(around)):
            continue
        # With a qualifier that is no source, it wrote categories.name and joined no categories.
        for node, wide in tables:
            if lookup := wide.find(column.name, "" if is_named else column.table):
                return node, lookup
        if is_named:
            return None
    return None


def _outwards(scope: Scope | None) -> Iterator[Scope]:
    while scope:
        yield scope
        scope = scope.parent if scope.can_be_correlated else None


def _is_an_output(column: exp.Column, scope: Scope) -> bool:
    """As in SELECT SUM(x) AS total ... ORDER BY total."""
    clause = column.find_ancestor(exp.Order, exp.Group, exp.Having, exp.Select)
    query = scope.expression
    if isinstance(clause, exp.Select) or not isinstance(query, exp.Query):
        return False
    return any(select.alias.lower() == column.name.lower() for select in query.selects)

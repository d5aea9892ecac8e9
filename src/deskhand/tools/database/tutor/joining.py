"""Turns a query on wide tables into one on the real tables."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from sqlglot import exp
from sqlglot.optimizer.scope import Scope, traverse_scope

from deskhand.tools.database.dialect import Dialect
from deskhand.tools.database.keys import Link
from deskhand.tools.database.lineage import table_key
from deskhand.tools.database.tutor.edits import Edit, replacing, written
from deskhand.tools.database.tutor.wide import Lookup, Wide


def joins_for(
    query: exp.Expr,
    sql: str,
    wides: Mapping[str, Wide],
    dialect: Dialect,
    may_follow: Callable[[Link], bool],
) -> list[Edit]:
    """Each table whose lookups are used becomes a subquery that has them. `wides` is by key."""
    edits: list[Edit] = []
    wanted: dict[int, dict[str, Lookup]] = defaultdict(dict)
    for scope in traverse_scope(query):
        for column in (node for node in scope.walk() if isinstance(node, exp.Column)):
            if not column.is_star and (found := _meant(column, scope, wides, dialect)):
                node, lookup = found
                if not all(map(may_follow, lookup.path)):
                    continue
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
    if not qualifier and _is_an_output(column, scope, dialect):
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
                is_guess = not qualifier and not wide.named(name)
                if is_guess and _is_of_the_outer_row(column, around, wides, dialect):
                    return None
                return node, lookup
        if is_named:
            return None
    return None


def _outwards(scope: Scope | None) -> Iterator[Scope]:
    while scope:
        yield scope
        scope = scope.parent if scope.can_be_correlated else None


def _is_of_the_outer_row(
    column: exp.Column, scope: Scope, wides: Mapping[str, Wide], dialect: Dialect
) -> bool:
    """As kg is in SELECT (SELECT COUNT(*) FROM meals WHERE grams > kg) FROM animals."""
    test = column.find_ancestor(exp.Predicate, exp.Select)
    if not isinstance(test, exp.Predicate) or len(list(test.find_all(exp.Column))) < 2:
        return False
    outer = (n for s in _outwards(scope) if s is not scope for _, n in s.selected_sources.values())
    known = (wides.get(table_key(node, dialect)) for node in outer if isinstance(node, exp.Table))
    return any(wide and wide.has(column.name) for wide in known)


def _is_an_output(column: exp.Column, scope: Scope, dialect: Dialect) -> bool:
    """As in SELECT SUM(x) AS total ... ORDER BY total."""
    clause = column.find_ancestor(exp.Where, exp.Order, exp.Group, exp.Having, exp.Select)
    query = scope.expression
    if isinstance(clause, exp.Select) or not isinstance(query, exp.Query):
        return False
    outputs = [select for select in query.selects if select.alias.lower() == column.name.lower()]
    if isinstance(clause, exp.Where):
        sees_outputs = dialect.parser in ("sqlite", "duckdb")
        return sees_outputs and any(not output.find(exp.AggFunc) for output in outputs)
    return bool(outputs)

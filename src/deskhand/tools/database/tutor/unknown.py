"""What to make of a column that a small model named and the table lacks."""

from collections.abc import Sequence

from sqlglot import exp

from deskhand.core.ranking import stems
from deskhand.tools.database import nearness, statement
from deskhand.tools.database.quoting import inert
from deskhand.tools.database.tutor import rooting
from deskhand.tools.database.tutor.view import View

_NEAREST, _LISTED = 3, 40


def lacking(name: str, question: str, views: Sequence[View]) -> str:
    """The name, if the question asks for it and no table has a word of it."""
    name = _bare(name)
    wanted = set(stems(name))
    tables = [table for view in views for table in view.source.last_seen()]
    names = [*(t.name for t in tables), *(c.name for t in tables for c in t.columns)]
    known = {stem for each in names for stem in stems(each)}
    return name if wanted and wanted <= set(stems(question)) and not wanted & known else ""


def advice(name: str, sql: str, view: View) -> str:
    wides, spell = list(view.wides().values()), view.dialect.spell
    query = statement.parse(sql, (), view.dialect) or exp.Null()
    aliases = {node.alias.lower() for node in query.find_all(exp.Alias)}
    used = {column.name for column in query.find_all(exp.Column) if not column.is_star}
    used = {column for column in used if column.lower() not in aliases}
    read = {node.name.lower() for node in query.find_all(exp.Table)}
    if (best := rooting.narrowest(wides, used)) and read != {best.table.name.lower()}:
        table = spell(best.table.name, best.table.schema)
        return inert(f"Select from {table} alone: it has all of these.")
    if holders := [wide for wide in wides if wide.has(_bare(name))][:_LISTED]:
        places = f"It is in {', '.join(spell(wide.table.name) for wide in holders)}."
        here = {k.parent for wide in wides if wide.table.name.lower() in read for k in wide.links}
        if shared := [link.column for link in holders[0].links if link.parent in here]:
            places += f" Use a subquery for each table, matched on {spell(shared[0])}, and no JOIN."
        return inert(places)
    names = [n for wide in wides if wide.table.name.lower() in read for n in wide.names]
    near = [each for _, each in nearness.nearest(_bare(name), dict.fromkeys(names), _NEAREST)]
    if near:
        return inert(f"Did you mean {' or '.join(map(spell, near))}?")
    return "Use only the columns shown, or say that no column holds it."


def _bare(name: str) -> str:
    return name.rpartition(".")[2].strip('"`')

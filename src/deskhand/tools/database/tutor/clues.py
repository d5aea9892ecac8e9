"""What a question's own words say about the query: where its values are, and which table fits."""

from collections.abc import Iterator, Sequence

from deskhand.core.ranking import stem, stems
from deskhand.tools.database import keys
from deskhand.tools.database.catalog import Table
from deskhand.tools.database.quoting import inert, literal
from deskhand.tools.database.source import is_named_in, is_said_in
from deskhand.tools.database.tutor.mentions import Mention
from deskhand.tools.database.tutor.view import View
from deskhand.tools.database.tutor.wide import Wide

_MAX_MENTIONS, _MAX_PLACES = 8, 3


def clues(view: View, question: str) -> Iterator[str]:
    mentions, spell = view.mentions(question)[:_MAX_MENTIONS], view.dialect.spell
    wides = list(view.wides().values())
    wide = _covering(wides, _subjects(wides, mentions, question))
    # What is ranked or added up may be in a table further down, which the question doesn't name.
    if wide and not mentions and any(wide.reach < other.reach for other in wides):
        wide = None
    if wide:
        yield f"FROM {inert(spell(wide.table.name, wide.table.schema))} has it all, with no JOIN"
    for value in dict.fromkeys(mention.value for mention in mentions):
        here = [mention for mention in mentions if mention.value == value]
        places = [name for mention in here for name in _names_in(wide, mention)] if wide else []
        spelt = [*map(spell, places)] or [f"{spell(t.name)}.{spell(c.name)}" for t, c, _ in here]
        yield inert(f"{literal(value, view.dialect)} is in {' and '.join(spelt[:_MAX_PLACES])}")


def is_about(view: View, question: str) -> bool:
    """Whether the question names a table, a stored value or two columns."""
    tables = view.source.last_seen()
    said = {c.name.lower() for t in tables for c in t.columns if is_said_in(c.name, question)}
    is_named = any(is_named_in(table, question) for table in tables)
    return is_named or len(said) > 1 or bool(view.mentions(question))


def _subjects(wides: Sequence[Wide], mentions: Sequence[Mention], text: str) -> list[set[Table]]:
    """For each thing that the question speaks of, the tables that could hold it."""
    tables, asked = [wide.table for wide in wides], set(stems(text))
    subjects = [{table} for table in tables if is_named_in(table, text)]
    subjects += [{m.table for m in mentions if m.value == each.value} for each in mentions]
    holders: dict[str, set[Table]] = {}
    for table in tables:
        for column in table.columns:
            if not keys.subject(column.name) and asked >= set(stems(column.name) or [""]):
                holders.setdefault(column.name.lower(), set()).add(table)
    for link in (link for wide in wides for link in wide.links):
        # The word "billing" in billing_address_id says which link is meant.
        role = keys.subject(link.column)[:-1] if link.column.isascii() else []
        if role and asked >= set(map(stem, role)) - set(stems(link.parent.name)) != set():
            holders.setdefault(" ".join(role), set()).add(link.table)
    return [*subjects, *holders.values()]


def _covering(wides: Sequence[Wide], subjects: Sequence[set[Table]]) -> Wide | None:
    """The narrowest table that reaches every subject, if no table holds them all by itself."""
    if not subjects or set.intersection(*subjects):
        return None
    reaching = [wide for wide in wides if all(wide.reach & tables for tables in subjects)]
    least = [wide for wide in reaching if not any(o.reach < wide.reach for o in reaching)]
    return least[0] if len(least) == 1 else None


def _names_in(wide: Wide, mention: Mention) -> Iterator[str]:
    if wide.table == mention.table:
        yield mention.column.name
    for name, lookup in wide.lookups.items():
        if (lookup.table, lookup.column) == (mention.table, mention.column):
            yield name

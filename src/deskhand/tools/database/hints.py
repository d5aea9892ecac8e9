"""What to try next when a query fails. Only allowed tables come in."""

import difflib
import re
from collections.abc import Sequence, Set

from deskhand.core.context import RunContext
from deskhand.core.ranking import Index
from deskhand.tools.database import nearness
from deskhand.tools.database.catalog import Table
from deskhand.tools.database.dialect import Dialect
from deskhand.tools.database.errors import UnknownFunction, UnknownName, UnknownTable

MAX_REWRITES = 3

_NAMES_SHOWN = 30
_NEAREST_SHOWN = 3
_TABLES_SHOWN = 6
_TRY_AGAIN = "Correct the SQL and call again."
_GIVE_UP = (
    f"That was the last of {MAX_REWRITES} rewrites. Do not send another query. "
    "Answer now: tell the user what went wrong."
)


def advice(
    error: UnknownName, sql: str, read: Set[str], tables: Sequence[Table], dialect: Dialect
) -> str:
    """`read` holds the keys of the tables that the query reads."""
    if isinstance(error, UnknownFunction):
        return dialect.function_advice
    name = error.name.rpartition(".")[2].strip('"`')
    if isinstance(error, UnknownTable) or not read:
        names = [(t.name, t.comment, dialect.spell(t.name, t.schema)) for t in tables]
        guess = _guess(name, names) if isinstance(error, UnknownTable) else ""
        return f"{guess}Tables: {_listed(names, name) or 'none'}."
    used = [table for table in tables if dialect.fold(table.full_name) in read][:_TABLES_SHOWN]
    columns = {
        dialect.spell(t.name, t.schema): [
            (c.name, c.comment, dialect.spell(c.name)) for c in t.columns
        ]
        for t in used
    }
    qualified = [
        (n, about, f"{spelt} (in {t})") for t, each in columns.items() for n, about, spelt in each
    ]
    listing = "; ".join(f"{table}({_listed(each, name)})" for table, each in columns.items())
    parts = [f"{_guess(name, qualified)}Columns: {listing}."] if used else []
    owners = [t for t in tables if any(c.name.lower() == name.lower() for c in t.columns)]
    if owners:
        names = [(t.name, "", dialect.spell(t.name, t.schema)) for t in owners]
        parts.append(f"That column is in: {_listed(names, '')}.")
    if dialect.quote_mark == '"' and dialect.quote(error.name) in sql:
        parts.append("Double quotes mean a column: put text in single quotes.")
    return " ".join([*parts, _TRY_AGAIN])


def is_last_try(run: RunContext, tool: str) -> bool:
    """Whether this question's query and all but one of its rewrites have failed in a row."""
    failures = 0
    for step in run.steps.values():
        if step.tool == tool and not step.is_interrupted and step.id not in run.tables.earlier:
            failures = 0 if step.ok else failures + 1
    return failures >= MAX_REWRITES


def giving_up(failure: str) -> str:
    return f"{re.sub(r' ?[^.]*call again[.]', '', failure) or failure} {_GIVE_UP}"


#: A name, its comment, and how to write it.
_Named = tuple[str, str, str]


def _guess(wanted: str, names: Sequence[_Named]) -> str:
    """By spelling, or else by a word in the name or its comment: 金额 may be the comment on amt."""
    near = nearness.nearest(wanted, dict.fromkeys(name for name, _, _ in names), _NEAREST_SHOWN)
    found = [spelt for _, best in near for name, _, spelt in names if name == best]
    if not found:
        ranked = Index(f"{name}\n{comment[:200]}" for name, comment, _ in names).ranked(wanted)
        found = [names[place][2] for place in ranked]
    return f"Did you mean {' or '.join(found[:_NEAREST_SHOWN])}? " if found else ""


def _listed(names: Sequence[_Named], wanted: str) -> str:
    """All the names, or the nearest if they are many."""
    if len(names) <= _NAMES_SHOWN:
        return ", ".join(spelt for _, _, spelt in names)
    nearest = sorted(
        names, key=lambda n: -difflib.SequenceMatcher(None, wanted.lower(), n[0].lower()).ratio()
    )
    return f"{_listed(nearest[:_NAMES_SHOWN], '')} and {len(names) - _NAMES_SHOWN} more"

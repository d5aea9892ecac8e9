"""The schema for the prompt, and the tool that stands in for the part that doesn't fit."""

import re
from collections.abc import Iterable, Sequence

from deskhand.core.escaping import printable
from deskhand.core.guidance import Briefing, Guide
from deskhand.core.tool import Tool
from deskhand.core.usage import estimate_tokens
from deskhand.tools.database import samples as sampling
from deskhand.tools.database.catalog import Table
from deskhand.tools.database.ddl import create_statement
from deskhand.tools.database.source import Source

_SUMMARY_TOKENS = 100
_SEARCH_TOKENS = 2_000

Listing = list[tuple[Source, tuple[Table, ...]]]


def brief(sources: Sequence[Source], notes: str, samples: bool, max_tokens: int) -> Briefing:
    """Send all that fits. Samples go first, then columns, then tables' names."""
    listing = [(source, source.tables()) for source in sources]
    names = _names(listing)
    summary = f"Tables: {_some(names, _SUMMARY_TOKENS)}"
    closing = [f"Notes: {notes}"] if notes else []
    text = "\n".join([*_schema(listing, samples=False), *closing])
    if estimate_tokens(text) <= max_tokens:
        sampled = "\n".join([*_schema(listing, samples=samples), *closing])
        return Briefing(sampled if estimate_tokens(sampled) <= max_tokens else text, summary)
    engines = " and ".join(dict.fromkeys(source.dialect.title for source in sources))
    opening = f"{engines} database, {len(names)} tables. Get missing columns with database_schema."
    room = max_tokens - estimate_tokens("\n".join([opening, "Tables: ", *closing]))
    head = [opening, f"Tables: {_some(names, room)}"]
    statements = (
        _labelled(create_statement(table, source.dialect, {}), source, sources)
        for source, tables in listing
        for table in tables
    )
    room = max_tokens - estimate_tokens("\n".join([*head, *closing]))
    text = "\n".join([*head, *_fitting(statements, room), *closing])
    return Briefing(_cut(text, max_tokens), summary, (SchemaSearch(sources, samples),))


class SchemaSearch(Tool):
    name = "database_schema"
    guide = Guide(requests=("Which columns does the invoices table have?",))

    def __init__(self, sources: Sequence[Source], samples: bool) -> None:
        self._sources = sources
        self._samples = samples

    def run(self, search: str) -> str:
        """Find database tables and show their columns. Use it before writing SQL.

        Args:
            search: Words in table or column names.
        """
        words = set(re.findall(r"\w+", search.lower()[:1_000]))
        listing = [(source, source.tables()) for source in self._sources]
        found = [
            (score, source, table)
            for source, tables in listing
            for table in tables
            if any(score := _match(table, words))
        ]
        if not found:
            return f"Nothing matches. Tables: {_some(_names(listing), _SEARCH_TOKENS)}"
        found.sort(key=lambda match: match[0], reverse=True)
        lines = _fitting((self._line(source, table) for _, source, table in found), _SEARCH_TOKENS)
        lines = lines or [self._line(*found[0][1:])]
        if len(lines) < len(found):
            lines.append(f"({len(found) - len(lines)} more match. Search for a table's full name.)")
        return "\n".join(lines)

    def _line(self, source: Source, table: Table) -> str:
        remarks = sampling.collect(source.engine, [table]) if self._samples else {}
        return _labelled(create_statement(table, source.dialect, remarks), source, self._sources)


def _labelled(line: str, source: Source, sources: Sequence[Source]) -> str:
    return f"{line} -- source: {printable(source.name)}" if len(sources) > 1 else line


def _match(table: Table, words: set[str]) -> tuple[bool, int, int]:
    name, columns = table.name.lower(), " ".join(column.name for column in table.columns).lower()
    return (
        name in words,
        sum(word in name or name in word for word in words),
        sum(word in columns for word in words),
    )


def _schema(listing: Listing, *, samples: bool) -> list[str]:
    lines = []
    for source, tables in listing:
        label = f' (source "{printable(source.name)}")' if len(listing) > 1 else ""
        lines.append(f"{source.dialect.title} database{label}:{'' if tables else ' no tables.'}")
        remarks = source.remarks(tables) if samples else {}
        lines += [create_statement(table, source.dialect, remarks) for table in tables]
    return lines


def _names(listing: Listing) -> list[str]:
    return [source.dialect.spell(table.name) for source, tables in listing for table in tables]


def _some(names: list[str], max_tokens: int) -> str:
    shown = _fitting(names, max_tokens - estimate_tokens(f", {len(names)} more"))
    if len(shown) < len(names):
        shown.append(f"{len(names) - len(shown)} more")
    return ", ".join(shown) or "none"


def _fitting(items: Iterable[str], max_tokens: int) -> list[str]:
    kept = []
    for item in items:
        max_tokens -= estimate_tokens(f"{item}, ")
        if max_tokens < 0:
            break
        kept.append(item)
    return kept


def _cut(text: str, max_tokens: int) -> str:
    """The last resort, for long notes or a tiny budget."""
    if estimate_tokens(text) <= max_tokens:
        return text
    mark = "(Cut to fit.)"
    words = _fitting(re.findall(r"\S{1,30}\s*", text), max_tokens - estimate_tokens(mark))
    return "".join([*words, mark]) if words else ""

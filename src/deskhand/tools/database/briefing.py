"""The schema for the prompt, and the tool that stands in for the part that doesn't fit."""

import functools
from collections.abc import Iterator, Sequence

from deskhand.core.escaping import printable
from deskhand.core.guidance import Briefing, Guide, Tutor
from deskhand.core.ranking import Index
from deskhand.core.tool import Tool
from deskhand.core.usage import estimate_tokens
from deskhand.tools.database import budget
from deskhand.tools.database.catalog import Column, Table
from deskhand.tools.database.ddl import create_statement
from deskhand.tools.database.notes import Notes
from deskhand.tools.database.relevance import Entry, Listing, Relevance, column_texts
from deskhand.tools.database.samples import Remarks
from deskhand.tools.database.source import Source, is_said_in

_SUMMARY_TOKENS = 100
_SEARCH_TOKENS = 2_000
_MAX_TABLES, _TABLES_BEFORE_SAMPLES = 40, 8
# Of a budget that is too small for everything.
_NOTES_SHARE, _NAMES_SHARE, _TABLE_SHARE = 1 / 3, 1 / 5, 1 / 2


class Briefer:
    def __init__(self, sources: Sequence[Source], notes: Notes, samples: bool) -> None:
        self._sources, self._notes, self._samples = sources, notes, samples
        self._relevance = Relevance([])

    @functools.cached_property
    def tutor(self) -> Tutor:
        from deskhand.tools.database.tutor.tutor import SqlTutor

        return SqlTutor(self._sources, self._notes, self._samples)

    def brief(self, question: str, max_tokens: int) -> Briefing:
        """Send all that fits. Samples go first, then the notes and tables that matter least."""
        listing = self._listing()
        notes_tokens = estimate_tokens(f"\n{self._notes.whole}") if self._notes.whole else 0
        room = max_tokens - min(notes_tokens, int(max_tokens * _NOTES_SHARE))
        schema = budget.whole(self._schema(listing, sampled=False), room)
        if schema is None:
            return self._excerpt(listing, question, max_tokens)
        if self._samples:
            if estimate_tokens(schema) + notes_tokens <= max_tokens:
                room = max_tokens - notes_tokens  # samples never push out notes that fit
            schema = budget.whole(self._schema(listing, sampled=True), room) or schema
        notes = self._notes.within(question, max_tokens - estimate_tokens(f"{schema}\n"))
        return Briefing(f"{schema}\n{notes}".rstrip(), _summary(_names(listing)))

    def private(self) -> Iterator[tuple[str, object]]:
        """The notes, and each sample taken so far with its column: earlier prompts count too."""
        yield "", self._notes.whole.partition(" ")[2]  # less its label
        for source in self._sources:
            yield from source.sampler.taken()

    def has_words_of(self, question: str) -> bool:
        """Whether the question has the whole of a column's name, a sample or a comment."""
        tables = [table for source in self._sources for table in source.last_seen()]
        names = {column.name for table in tables for column in table.columns}
        names |= {value for source in self._sources for _, value in source.sampler.taken()}
        names |= {column.comment for table in tables for column in table.columns}
        names |= {table.comment for table in tables}
        return any(is_said_in(name, question) for name in names)

    def search(self, words: str) -> str:
        listing = self._listing()
        found = self._ranker(listing).matching(words, self._notes.about(words))
        if not found:
            return f"Nothing matches. Tables: {budget.some(_names(listing), _SEARCH_TOKENS)}"
        lines = self._statements(found, words, _SEARCH_TOKENS)
        if len(lines) < len(found):
            lines.append(f"({len(found) - len(lines)} more match. Search for a table's full name.)")
        return "\n".join(lines)

    def _excerpt(self, listing: Listing, question: str, max_tokens: int) -> Briefing:
        names = _names(listing)
        engines = " and ".join(dict.fromkeys(source.dialect.title for source in self._sources))
        # What is the same for every question comes first, for caches.
        opening = [
            f"{engines} database, {len(names)} tables. Get missing columns with database_schema.",
            f"Tables: {budget.some(names, int(max_tokens * _NAMES_SHARE))}",
        ]
        head = budget.fitting(opening, max_tokens)
        room = max_tokens - estimate_tokens("\n".join([*head, ""]))
        notes = self._notes.within(question, min(room, int(max_tokens * _NOTES_SHARE)))
        room -= estimate_tokens(notes)
        summary, lines = _summary(names), []
        if room > 0:
            entries = self._ranker(listing).ordered(question, self._notes.about(question))
            lines = self._statements(entries, question, room)
            summary = _summary([s.dialect.spell(t.name, t.schema) for s, t in entries])
        return Briefing("\n".join([*head, *lines, notes]).rstrip(), summary, (SchemaSearch(self),))

    def _statements(self, entries: Sequence[Entry], question: str, max_tokens: int) -> list[str]:
        """A line for each of the first tables."""
        entries = entries[:_MAX_TABLES]
        widest = int(max_tokens * _TABLE_SHARE) if len(entries) > 1 else max_tokens
        bare = budget.fitting((self._line(e, {}, question, widest) for e in entries), max_tokens)
        shown = entries[: len(bare)]
        remarks = {
            source: source.sampler.remarks([table for owner, table in shown if owner is source])
            for source in (self._sources if self._samples else ())
        }
        lines = (self._line(e, remarks.get(e.source, {}), question, widest) for e in shown)
        sampled = budget.fitting(lines, max_tokens)
        # Only tables that matter little give way to samples.
        return sampled if len(sampled) >= min(len(bare), _TABLES_BEFORE_SAMPLES) else bare

    def _line(self, entry: Entry, remarks: Remarks, question: str, max_tokens: int) -> str:
        """A table that is too wide keeps its keys and the columns that match."""
        source, table = entry
        label = f" -- source: {printable(source.name)}" if len(self._sources) > 1 else ""
        shown = remarks if self._samples else None
        line = create_statement(table, source.dialect, shown) + label
        if estimate_tokens(f"{line}, ") <= max_tokens:
            return line
        columns = _best_columns(table, question)
        while len(columns) > 1 and (needed := estimate_tokens(f"{line}, ")) > max_tokens:
            del columns[max(len(columns) * max_tokens // needed, 1) :]
            line = create_statement(table, source.dialect, shown, set(columns)) + label
        return line

    def _schema(self, listing: Listing, *, sampled: bool) -> Iterator[str]:
        for source, tables in listing:
            heading = source.heading(is_one_of_several=len(listing) > 1)
            yield heading if tables else f"{heading} no tables."
            remarks: Remarks | None = {} if self._samples else None
            if sampled:
                remarks = source.sampler.remarks(tables)
            yield from (create_statement(table, source.dialect, remarks) for table in tables)

    def _listing(self) -> Listing:
        return [(source, source.tables()) for source in self._sources]

    def _ranker(self, listing: Listing) -> Relevance:
        relevance = self._relevance
        if relevance.listing != listing:
            relevance = self._relevance = Relevance(listing)
        return relevance


class SchemaSearch(Tool):
    name = "database_schema"
    safe_to_repeat = True
    guide = Guide(requests=("Which columns does the invoices table have?",))

    def __init__(self, briefer: Briefer) -> None:
        self._briefer = briefer

    def run(self, search: str) -> str:
        """Find database tables and show their columns. Use it before writing SQL.

        Args:
            search: Words in the names or comments of tables and columns.
        """
        return self._briefer.search(search)


def _best_columns(table: Table, question: str) -> list[Column]:
    keys = {*table.primary_key, *(name for key in table.foreign_keys for name in key.columns)}
    matching = [table.columns[place] for place in Index(column_texts(table)).ranked(question)]
    keyed = [column for column in table.columns if column.name in keys]
    return list(dict.fromkeys([*matching[:1], *keyed, *matching, *table.columns]))


def _names(listing: Listing) -> list[str]:
    return [source.dialect.spell(t.name, t.schema) for source, tables in listing for t in tables]


def _summary(names: Sequence[str]) -> str:
    return f"Tables: {budget.some(names, _SUMMARY_TOKENS)}"

"""Orders the tables of a large schema by how much a question needs them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from deskhand.core.ranking import Index, best_first
from deskhand.tools.database.catalog import Table
from deskhand.tools.database.joins import Joins
from deskhand.tools.database.source import Source, is_named_in

Listing = Sequence[tuple[Source, tuple[Table, ...]]]

_NAME_WEIGHT, _COMMENT_WEIGHT, _NOTE_WEIGHT = 2.0, 1.5, 0.7
_NAMED_BONUS = 1.5
_MAX_LEADS, _LEAD_SHARE = 6, 0.25
_NEIGHBOURS = 6
_COMMENT_CHARS = 300


class Entry(NamedTuple):
    source: Source
    table: Table


class Relevance:
    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        self._entries = [Entry(source, table) for source, tables in listing for table in tables]
        tables = [entry.table for entry in self._entries]
        self._fields = (
            (_NAME_WEIGHT, Index(table.full_name for table in tables)),
            (_COMMENT_WEIGHT, Index(table.comment[:_COMMENT_CHARS] for table in tables)),
            (1.0, Index("\n".join(column_texts(table)) for table in tables)),
        )
        self._joins = Joins(tables)

    def matching(self, search: str, notes: Iterable[str]) -> list[Entry]:
        """Only the tables that match, best first. One whose very name was given leads."""
        names = set(search.lower().replace(",", " ").replace('"', " ").split())
        found = [self._entries[place] for place in best_first(self._scores(search, notes))]
        named = [
            e for e in self._entries if names & {e.table.name.lower(), e.table.full_name.lower()}
        ]
        return list(dict.fromkeys([*named, *found]))

    def ordered(self, question: str, notes: Iterable[str]) -> list[Entry]:
        """The best matches with what joins them, their neighbours, weak matches, then the rest."""
        scores = self._scores(question, notes)
        matches = best_first(scores)
        leads = self._leads(matches, scores)
        chosen: dict[int, None] = {}
        for lead in leads:
            if lead not in chosen:
                chosen |= dict.fromkeys([lead, *self._joins.between(lead, chosen.keys())])
        near = [place for lead in leads for place in self._joins.around(lead)[:_NEIGHBOURS]]
        rest = sorted(range(len(scores)), key=lambda place: -self._joins.count(place))
        return [self._entries[p] for p in dict.fromkeys([*chosen, *near, *matches, *rest])]

    def _leads(self, matches: list[int], scores: list[float]) -> list[int]:
        """Strong matches. Copies such as orders_2019 and orders_2020 mustn't crowd out the rest."""
        leads: dict[str, int] = {}
        for place in matches:
            if len(leads) == _MAX_LEADS or scores[place] < scores[matches[0]] * _LEAD_SHARE:
                break
            name = self._entries[place].table.full_name
            leads.setdefault("".join(c for c in name if not c.isdigit()), place)
        return list(leads.values())

    def _scores(self, question: str, notes: Iterable[str]) -> list[float]:
        totals = [0.0] * len(self._entries)
        for share, text in [(1.0, question), (_NOTE_WEIGHT, "\n".join(notes))]:
            scores = [0.0] * len(totals)
            for weight, index in self._fields:
                scores = [a + weight * b for a, b in zip(scores, index.scores(text), strict=True)]
            for place in best_first(scores):
                if is_named_in(self._entries[place].table, text):
                    scores[place] *= _NAMED_BONUS
            # A long note matches many words, and must not drown the question.
            best = max(scores, default=0) or 1
            totals = [a + share * b / best for a, b in zip(totals, scores, strict=True)]
        return totals


def column_texts(table: Table) -> list[str]:
    return [f"{column.name}\n{column.comment[:_COMMENT_CHARS]}" for column in table.columns]

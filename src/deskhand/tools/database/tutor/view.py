"""One source as a small model sees it: wide tables, and the values that a question mentions."""

import threading
from collections.abc import Collection, Iterator
from contextlib import suppress

from deskhand.core.errors import ToolError
from deskhand.tools.database import keys, privacy
from deskhand.tools.database.catalog import Column, Table
from deskhand.tools.database.ddl import create_statement
from deskhand.tools.database.keys import Link
from deskhand.tools.database.samples import Remarks
from deskhand.tools.database.source import Source
from deskhand.tools.database.stop import Stop
from deskhand.tools.database.tutor.mentions import Mention, Mentions
from deskhand.tools.database.tutor.wide import Lookup, Wide

_KEY_SECONDS = 2.0


class View:
    def __init__(self, source: Source, *, samples: bool) -> None:
        self.source, self.dialect, self._samples = source, source.dialect, samples
        self._mentions, self._lock = Mentions(source.engine), threading.Lock()
        self._known: tuple[tuple[Table, ...], dict[str, Wide]] = ((), {})

    def wides(self) -> dict[str, Wide]:
        """By each table's key."""
        with self._lock:
            if (tables := self.source.last_seen()) != self._known[0]:
                links, fold = list(self._sure_links(tables)), self.dialect.fold
                self._known = tables, {fold(t.full_name): Wide(t, links) for t in tables}
            return self._known[1]

    def mentions(self, question: str) -> list[Mention]:
        return self._mentions.within(question, self.source.last_seen()) if self._samples else []

    def spellings(self, text: str) -> list[Mention]:
        return self._mentions.like(text, self.source.last_seen()) if self._samples else []

    def remarks(self, tables: Collection[Table]) -> Remarks | None:
        return self.source.sampler.remarks(tuple(tables)) if self._samples else None

    def statements(self, tables: Collection[Table], depth: int) -> Iterator[str]:
        """Each table with the lookups that are at most `depth` links away and worth their room."""
        remarks = self.remarks(tables)
        for table in tables:
            wide = self.wides()[self.dialect.fold(table.full_name)]
            names = [n for n, each in wide.lookups.items() if _is_shown(each, depth)]
            yield create_statement(wide.shown(names), self.dialect, remarks)

    def _sure_links(self, tables: tuple[Table, ...]) -> Iterator[Link]:
        """A join on a key that repeats would count rows twice, so guessed keys are checked."""
        stop = Stop(_KEY_SECONDS)
        is_unique: dict[tuple[str, str], bool] = {}
        for link in keys.links(tables):
            place = link.parent.full_name, link.key
            if place not in is_unique:
                is_primary = link.parent.primary_key == (link.key,)
                is_unique[place] = is_primary or self._has_no_repeats(link, stop)
            if is_unique[place]:
                yield link

    def _has_no_repeats(self, link: Link, stop: Stop) -> bool:
        key, quote = self.dialect.quote(link.key), self.dialect.quote
        table = quote(link.parent.name, link.parent.schema)
        sql = f"SELECT COUNT({key}) - COUNT(DISTINCT {key}) FROM {table}"
        with suppress(ToolError, TimeoutError):
            return self.source.engine.query(sql, (), stop, lambda _, rows: not next(iter(rows))[0])
        return False


def _is_shown(lookup: Lookup, depth: int) -> bool:
    """The others work too, if a query names them."""
    column = lookup.column
    if len(lookup.path) > depth or privacy.is_contact_detail(column.name):
        return False
    return len(lookup.path) == 1 or _is_label(column)


def _is_label(column: Column) -> bool:
    is_date = "date" in column.type.lower() or "time" in column.type.lower()
    return column.may_hold_text and not is_date and not keys.subject(column.name)

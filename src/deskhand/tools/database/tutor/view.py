"""One source as a small model sees it: wide tables, and the values that a question mentions."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from deskhand.core.errors import ToolError
from deskhand.tools.database import keys, privacy, samples
from deskhand.tools.database.catalog import Column, Table
from deskhand.tools.database.ddl import create_statement
from deskhand.tools.database.keys import Link
from deskhand.tools.database.lineage import Origin
from deskhand.tools.database.samples import Remarks
from deskhand.tools.database.source import Source
from deskhand.tools.database.stop import Stop
from deskhand.tools.database.tutor.mentions import Mention, Mentions
from deskhand.tools.database.tutor.wide import Lookup, Wide

_KEY_SECONDS, _PROBE_SECONDS = 2.0, 1.0


class View:
    def __init__(self, source: Source, *, samples: bool) -> None:
        self.source, self.dialect, self._samples = source, source.dialect, samples
        self._mentions, self._lock = Mentions(source.engine), threading.Lock()
        self._known: tuple[tuple[Table, ...], dict[str, Wide]] = ((), {})

    def wides(self) -> dict[str, Wide]:
        """By each table's key."""
        with self._lock:
            if (tables := self.source.last_seen()) != self._known[0]:
                links, fold = defaultdict(list), self.dialect.fold
                for link in self._sure_links(tables):
                    links[link.table.full_name].append(link)
                self._known = tables, {fold(t.full_name): Wide(t, links) for t in tables}
            return self._known[1]

    def mentions(self, question: str) -> list[Mention]:
        return self._mentions.within(question, self.source.last_seen()) if self._samples else []

    def stored_spelling(self, text: str, origin: Origin, question: str) -> str:
        """The column's one value that is the text spelt another way, if no row has the text."""
        if not self._samples:
            return ""
        alike = self._mentions.like(text, question, self.source.last_seen())
        stored = [m.value for m in alike if (m.table, m.column) == origin]
        is_other = len(stored) == 1 and stored != [text]
        return stored[0] if is_other and self._lacks(text, origin) else ""

    def remarks(self) -> Remarks | None:
        return self.source.sampler.remarks(self.source.last_seen()) if self._samples else None

    def still_holds(self, link: Link) -> bool:
        """A key that had no repeats may have gained some. The wide tables are then made again."""
        if self._is_unique(link, Stop(_PROBE_SECONDS)) is not False:
            return True
        with self._lock:
            self._known = (), {}
        return False

    def statements(self, depth: int) -> Iterator[str]:
        """Each table with the lookups that are at most `depth` links away and worth their room."""
        remarks = self.remarks()
        for wide in self.wides().values():
            names = [n for n, each in wide.lookups.items() if _is_shown(each, depth)]
            yield create_statement(wide.shown(names), self.dialect, remarks)

    def _sure_links(self, tables: tuple[Table, ...]) -> Iterator[Link]:
        """A join on a key that repeats would count rows twice, so guessed keys are checked."""
        stop = Stop(_KEY_SECONDS)
        is_unique: dict[tuple[str, str], bool] = {}
        for link in keys.links(tables):
            place = link.parent.full_name, link.key
            if place not in is_unique:
                is_unique[place] = bool(self._is_unique(link, stop))
            if is_unique[place]:
                yield link

    def _is_unique(self, link: Link, stop: Stop) -> bool | None:
        """None if there was no telling in time."""
        if link.parent.primary_key == (link.key,):
            return True
        key, quote = self.dialect.quote(link.key), self.dialect.quote
        table = quote(link.parent.name, link.parent.schema)
        sql = f"SELECT COUNT({key}) - COUNT(DISTINCT {key}) FROM {table}"
        with suppress(ToolError, TimeoutError):
            stop.check()
            return self.source.engine.query(sql, (), stop, lambda _, rows: not next(iter(rows))[0])
        return None

    def _lacks(self, text: str, origin: Origin) -> bool:
        """The values that were read are only some, and may be old."""
        table = self.dialect.quote(origin.table.name, origin.table.schema)
        sql = f"SELECT 1 FROM {table} WHERE {samples.as_text(origin.column, self.dialect)} = ?"
        with suppress(ToolError, TimeoutError):
            engine, stop = self.source.engine, Stop(_PROBE_SECONDS)
            return engine.query(f"{sql} LIMIT 1", [text], stop, lambda _, rows: not list(rows))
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

"""What follows a query's rows: filters that matched nothing, and caveats on what was read."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from sqlglot import exp

from deskhand.core.escaping import printable
from deskhand.core.threads import in_thread
from deskhand.tools.database import budget, filters, statement
from deskhand.tools.database.catalog import Table
from deskhand.tools.database.lineage import table_key
from deskhand.tools.database.misses import Misses
from deskhand.tools.database.quoting import inert
from deskhand.tools.database.source import Source
from deskhand.tools.database.stop import Stop

#: The most that an afterword takes of a result's text.
MAX_CHARS = 3_000

_SECONDS, _BLANK_SECONDS, _GRACE_SECONDS = 1.0, 4.0, 0.5
_MISSES_CHARS = 1_900
_CAVEAT_TOKENS, _CAVEAT_CHARS = 300, 400


class Afterword:
    def __init__(self, source: Source, sql: str, parameters: Sequence[Any]) -> None:
        self._source = source
        self._tables = {source.dialect.fold(t.full_name): t for t in source.last_seen()}
        self._query = statement.parse(sql, parameters, source.dialect)

    def caveats(self) -> list[str]:
        lines = [f"Note: {inert(printable(text[:_CAVEAT_CHARS]))}" for text in self._caveats()]
        lines = list(dict.fromkeys(lines))
        shown = budget.fitting(lines, _CAVEAT_TOKENS) or lines[:1]
        more = len(lines) - len(shown)
        return (
            [*shown, f"Note: {more} more notes apply. Select fewer columns to see them."]
            if more
            else shown
        )

    async def misses(self, max_seconds: float, *, show_values: bool, is_blank: bool) -> list[str]:
        """Notes on text filters. The result stands without them if the source is too slow."""
        # A count or a sum over no rows looks like an answer, so that is where time is best spent.
        seconds = min(_BLANK_SECONDS if is_blank else _SECONDS, max_seconds)
        stop = Stop(seconds)
        find = partial(self.find_misses, stop, show_values=show_values, is_blank=is_blank)
        try:
            return await asyncio.wait_for(in_thread(find), seconds + _GRACE_SECONDS)
        except TimeoutError:
            return []
        finally:
            stop.trigger()

    def find_misses(self, stop: Stop, *, show_values: bool, is_blank: bool) -> list[str]:
        found: list[filters.TextFilter] = []
        if self._query is not None:
            with suppress(Exception):  # odd SQL trips sqlglot's scopes, and must keep its result
                found += filters.find(self._query, self._tables, self._source.dialect)
        misses = Misses(self._source.engine, stop, show_values=show_values, is_blank=is_blank)
        return misses.notes(found, _MISSES_CHARS)

    def _caveats(self) -> Iterator[str]:
        if self._query is None:
            return
        keys = (table_key(node, self._source.dialect) for node in self._query.find_all(exp.Table))
        read = [self._tables[key] for key in dict.fromkeys(keys) if key in self._tables]
        names = {node.name.lower() for node in self._query.find_all(exp.Identifier)}
        stars = self._query.find_all(exp.Star, exp.Columns)
        reads_all = any(not isinstance(star.parent, exp.Count) for star in stars)
        for table in read:
            yield from caveats_of(table, None if reads_all else names)


def caveats_of(table: Table, columns: set[str] | None = None) -> Iterator[str]:
    """Those of a table and of these columns, named in lower case. Each says where it applies."""
    wanted = [c for c in table.columns if columns is None or c.name.lower() in columns]
    if table.caveat:
        yield f"{table.full_name}: {table.caveat}"
    yield from (f"{table.full_name}.{c.name}: {c.caveat}" for c in wanted if c.caveat)

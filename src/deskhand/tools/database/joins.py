"""Which tables join which: by their foreign keys, and by their names where keys aren't declared."""

import functools
import heapq
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from deskhand.core.ranking import stem, words
from deskhand.tools.database import keys
from deskhand.tools.database.catalog import Table

_MAX_OWNERS = 4  # a column that starts more tables than this, such as tenant_id, names none
_MAX_BETWEEN = 4


class Joins:
    """Tables are known by their places in the sequence."""

    def __init__(self, tables: Sequence[Table]) -> None:
        self._parents: list[set[int]] = [set() for _ in tables]
        self._linked: list[set[int]] = [set() for _ in tables]
        for child, parent in _links(tables):
            if child != parent:
                self._parents[child].add(parent)
                self._linked[child].add(parent)
                self._linked[parent].add(child)

    def count(self, place: int) -> int:
        return len(self._linked[place])

    def around(self, place: int) -> list[int]:
        """The tables that this one points to, then those that point to it."""
        return sorted(self._linked[place], key=lambda p: (p not in self._parents[place], p))

    def between(self, start: int, goals: Collection[int]) -> list[int]:
        """The tables on the best way from `start` to any goal. None if there is no short way."""
        pending: list[tuple[float, int, tuple[int, ...]]] = [(0, start, ())]
        seen = {start}
        while pending and goals:
            cost, place, way = heapq.heappop(pending)
            if not self._linked[place].isdisjoint(goals):
                return list(way)
            for other in self._linked[place] - seen if len(way) < _MAX_BETWEEN else ():
                seen.add(other)
                # Everything points to `users`, which makes it a short way but seldom the right one.
                toll = 1 + math.log2(self.count(other))
                heapq.heappush(pending, (cost + toll, other, (*way, other)))
        return []


def _links(tables: Sequence[Table]) -> Iterator[tuple[int, int]]:
    places = {(t.schema.lower(), t.name.lower()): place for place, t in enumerate(tables)}
    owners: dict[str, set[int]] = defaultdict(set)
    for place, table in enumerate(tables):
        name = words(table.name.removesuffix("表"))
        owners[stem("".join(name))].add(place)
        owners[stem("".join(name[1:]))].add(place)  # dim_customer, t_order
        key = table.primary_key or [column.name for column in table.columns[:1]]
        if len(key) == 1:
            owners[_subject(key[0])].add(place)
    owners.pop("", None)
    for place, table in enumerate(tables):
        for link in table.foreign_keys:
            if (parent := places.get((link.schema.lower(), link.table.lower()))) is not None:
                yield place, parent
        declared = {name for link in table.foreign_keys for name in link.columns}
        for column in table.columns:
            found = owners.get(_subject(column.name), ())
            if column.name not in declared and len(found) <= _MAX_OWNERS:
                yield from ((place, owner) for owner in found)


@functools.lru_cache(maxsize=8192)
def _subject(column: str) -> str:
    """What a column such as customer_id is the key of. Empty if it isn't named like a key."""
    return stem("".join(keys.subject(column)))

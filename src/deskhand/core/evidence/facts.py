"""The numbers and dates that may vouch for a figure, indexed by value."""

import bisect
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from enum import IntEnum
from typing import NamedTuple

from deskhand.core.evidence.moments import When, vaguer

# Of a value that a long conversation has met many times, the newest are enough.
_NEWEST = 200
_BUCKETS_A_DECADE = 50
_SMALLEST = 1e-30


class Role(IntEnum):
    """What a number was in its source, which limits what it may vouch for. The best is last."""

    OPERAND = 1  # only inside a formula
    BOUND = 2  # a filter's limit, only when quoted as one
    KEY = 3  # an id, or what a filter asked for: never a quantity
    SHOWN_ROWS = 4  # the length of a cut preview
    LIMITED_ROWS = 5  # a length that LIMIT set
    GIVEN = 6
    ROWS = 7
    VALUE = 8


@dataclass(frozen=True, slots=True, eq=False)
class Source:
    """`order` grows with time. `vocabulary` is a step's arguments and columns, in lower case."""

    name: str
    order: int = 0
    vocabulary: str = ""


class Fact(NamedTuple):
    """`labels` are the words that would point at its cell, such as the name in its row."""

    source: Source
    role: Role
    row: int | None = None
    column: int | None = None
    labels: tuple[str, ...] = ()
    is_negative: bool = False
    may_be_percent: bool = True
    may_be_ratio: bool = True
    is_percent: bool = False


class Facts:
    def __init__(self) -> None:
        self._by_size: dict[Decimal, list[Fact]] = {}
        self._sizes: dict[int, list[Decimal]] = defaultdict(list)
        self._by_time: dict[When, list[Fact]] = defaultdict(list)

    def add(self, value: Decimal, fact: Fact) -> None:
        if value.is_signed():
            value, fact = value.copy_abs(), fact._replace(is_negative=bool(value))
        if value not in self._by_size:
            self._by_size[value] = []
            bisect.insort(self._sizes[_bucket(value)], value)
        self._by_size[value].append(fact)

    def add_time(self, when: When, fact: Fact) -> None:
        for key in vaguer(when):
            self._by_time[key].append(fact)

    def between(self, low: Decimal, high: Decimal) -> Iterator[tuple[Decimal, Fact]]:
        """Those whose size, which is the value without its sign, lies in the span."""
        for bucket in range(_bucket(low), _bucket(high) + 1):
            if sizes := self._sizes.get(bucket):
                first = bisect.bisect_left(sizes, low)
                for size in sizes[first : min(bisect.bisect_right(sizes, high), first + _NEWEST)]:
                    yield from ((size, fact) for fact in self._by_size[size][-_NEWEST:])

    def at(self, when: When) -> list[Fact]:
        return self._by_time.get(when, [])[-_NEWEST:]


def _bucket(size: Decimal) -> int:
    return math.floor(math.log10(min(max(float(size), _SMALLEST), 1e300)) * _BUCKETS_A_DECADE)

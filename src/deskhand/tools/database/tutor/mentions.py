"""Finds the stored values that a question mentions, and the columns that hold them."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from deskhand.core.errors import ToolError
from deskhand.core.ranking import MAX_QUERY_CHARS, stem, stems, words
from deskhand.tools.database import dates, privacy, samples
from deskhand.tools.database.catalog import Column, Table
from deskhand.tools.database.engines.base import Engine
from deskhand.tools.database.quoting import is_inert
from deskhand.tools.database.stop import Stop

_ROWS_READ, _VALUES_KEPT, _VALUE_CHARS = 50_000, 5_000, 60
_SECONDS = 2.0
_LONGEST_PHRASE = 12
_SAME_WORD = {"and": "", "saint": "st", "the": "", "s": ""}


class Mention(NamedTuple):
    table: Table
    column: Column
    value: str


class Mentions:
    """Reads each table's text values once, as far as time allows, and goes on next time."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._lock = engine, threading.Lock()
        self._read: set[Table] = set()
        self._by_phrase: dict[str, list[Mention]] = defaultdict(list)

    def within(self, question: str, tables: Sequence[Table]) -> list[Mention]:
        """A value inside a longer one that is mentioned doesn't count."""
        with self._lock:
            self._catch_up(tables)
        parts, found, start = _parts(question[:MAX_QUERY_CHARS]), [], 0
        while start < len(parts):
            for end in range(min(len(parts), start + _LONGEST_PHRASE), start, -1):
                phrase = parts[start:end]
                if (here := self._by_phrase.get(_key(phrase))) and stems(" ".join(phrase)):
                    found += [mention for mention in here if mention.table in tables]
                    start = end - 1
                    break
            start += 1
        return list(dict.fromkeys(found))

    def like(self, text: str, tables: Sequence[Table]) -> list[Mention]:
        """The values that differ from the text only in case, marks or a plural."""
        with self._lock:
            self._catch_up(tables)
        return self._by_phrase.get(_key(_parts(text)), [])

    def _catch_up(self, tables: Sequence[Table]) -> None:
        stop = Stop(_SECONDS)
        for table in tables:
            if table not in self._read and not stop.is_due():
                self._read.add(table)
                with suppress(ToolError, TimeoutError):
                    for mention in self._values(table, stop):
                        for key in {_key(_parts(text)) for text in _forms(mention.value)}:
                            self._by_phrase[key].append(mention)

    def _values(self, table: Table, stop: Stop) -> Iterator[Mention]:
        distinct = samples.first_values(self._engine, table, stop, _ROWS_READ, _VALUE_CHARS)
        if any(map(privacy.names_secrets, distinct.values())):
            return
        for column, cells in distinct.items():
            values = sorted(cell for cell in cells if isinstance(cell, str))[:_VALUES_KEPT]
            if not privacy.holds_secrets(table, column) and not dates.spelling(values[:200]):
                yield from (Mention(table, column, v) for v in values if _is_telling(v))


def _parts(text: str) -> list[str]:
    return [part for word in words(text) if (part := _SAME_WORD.get(word, word))]


def _key(parts: list[str]) -> str:
    """The same in the singular and the plural, and for 2023-FALL and fall 2023."""
    ordered = sorted(parts, key=str.isdigit)
    return "".join(stem(part) if len(part) > 4 else part for part in ordered).removesuffix("s")


def _forms(value: str) -> list[str]:
    return [value, value[:-1]] if len(value) > 2 and value[-1] in "省市区县" else [value]


def _is_telling(value: str) -> bool:
    """Numbers, single letters and words such as IN turn up in questions by chance."""
    meant = "".join(stems(value))
    is_safe = len(value) <= _VALUE_CHARS and is_inert(value) and not privacy.looks_secret(value)
    return is_safe and len(meant.encode()) > 1 and not meant.isdigit()

"""Finds the stored values that a question mentions, and the columns that hold them."""

import re
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from deskhand.core.errors import ToolError
from deskhand.core.ranking import MAX_QUERY_CHARS, stem, stems, words
from deskhand.tools.database import dates, privacy, samples
from deskhand.tools.database.catalog import Column, Table
from deskhand.tools.database.engines.base import Engine
from deskhand.tools.database.quoting import is_inert
from deskhand.tools.database.stop import Stop

_ROWS_READ, _VALUES_KEPT, _VALUE_CHARS = 50_000, 5_000, 60
_CELLS_READ, _TABLE_KEPT, _ALL_KEPT = 1_000_000, 100_000, 300_000
_SECONDS = 2.0
_LONGEST_PHRASE = 12
_SAME_WORD = {"and": "", "saint": "st", "the": "", "s": ""}
# What tells AB+ from AB-, and C# from C++.
_SIGN = re.compile(r"[+#<>=%*±$€£¥]|(?<=\w)-(?!\w)|(?<![\w-])-(?=\d)")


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
        self._kept = 0
        self._last: tuple[str, Sequence[Table]] = ("", ())

    def within(self, question: str, tables: Sequence[Table]) -> list[Mention]:
        """A value inside a longer one that is mentioned doesn't count."""
        self._catch_up(question, tables)
        parts, start = _parts(question[:MAX_QUERY_CHARS]), 0
        found: list[Mention] = []
        while start < len(parts):
            for end in range(min(len(parts), start + _LONGEST_PHRASE), start, -1):
                phrase = parts[start:end]
                if (here := self._by_phrase.get(_key(phrase))) and stems(" ".join(phrase)):
                    found += _meant([m for m in here if m.table in tables], question)
                    start = end - 1
                    break
            start += 1
        return list(dict.fromkeys(found))

    def like(self, text: str, question: str, tables: Sequence[Table]) -> list[Mention]:
        """The values that differ from the text only in case or marks."""
        self._catch_up(question, tables)
        alike = self._by_phrase.get(_key(_parts(text)), [])
        return [m for m in alike if _essence(text) in map(_essence, _forms(m.value))]

    def _catch_up(self, question: str, tables: Sequence[Table]) -> None:
        with self._lock:
            if self._last == (question, tables):
                return
            self._last, stop = (question, tables), Stop(_SECONDS)
            # A view can be slow, and can give a secret column a harmless name.
            unread = (t for t in tables if t.kind == "TABLE" and t not in self._read)
            for place, table in enumerate(unread):
                if stop.is_due() or self._kept >= _ALL_KEPT:
                    return
                try:
                    self._keep(self._values(table, stop))
                except (ToolError, TimeoutError):
                    if place and stop.is_due():
                        return  # it had no fair try
                self._read.add(table)

    def _keep(self, mentions: Iterator[Mention]) -> None:
        for mention in islice(mentions, _ALL_KEPT - self._kept):
            self._kept += 1
            for key in {_key(_parts(text)) for text in _forms(mention.value)}:
                self._by_phrase[key].append(mention)

    def _values(self, table: Table, stop: Stop) -> Iterator[Mention]:
        width = sum(column.may_hold_text for column in table.columns) or 1
        rows, most = min(_ROWS_READ, _CELLS_READ // width), min(_VALUES_KEPT, _TABLE_KEPT // width)
        distinct = samples.first_values(self._engine, table, stop, rows, _VALUE_CHARS)
        if any(map(privacy.names_secrets, distinct.values())):
            return
        for column, cells in distinct.items():
            values = sorted(cell for cell in cells if isinstance(cell, str))[:most]
            if not privacy.holds_secrets(table, column) and not dates.spelling(values[:200]):
                yield from (Mention(table, column, v) for v in values if _is_telling(v))


def _meant(alike: list[Mention], question: str) -> Iterator[Mention]:
    """Of a column's values that are alike, those that the question spells out, if it does."""
    signs = set(_SIGN.findall(question))
    alike = [m for m in alike if not signs or signs >= set(_SIGN.findall(m.value))]
    spelt = {
        m.value
        for m in alike
        if re.search(rf"(?i){re.escape(m.value)}(?![a-z+#]|-(?!\w))", question)
    }
    settled = {(m.table.full_name, m.column.name) for m in alike if m.value in spelt}
    for mention in alike:
        if mention.value in spelt or (mention.table.full_name, mention.column.name) not in settled:
            yield mention


def _essence(text: str) -> tuple[str, list[str], list[str]]:
    """Its letters, numbers and signs. Williams isn't William, and R1-12 isn't R11-2."""
    parts = [word if word == "s" else _SAME_WORD.get(word, word) for word in words(text)]
    letters = "".join(part for part in parts if not part.isdigit())
    return letters, [part for part in parts if part.isdigit()], _SIGN.findall(text)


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

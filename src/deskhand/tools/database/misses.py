"""Tells the model when a text filter matches no stored value, and what is stored instead."""

import itertools
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from deskhand.core.errors import ToolError
from deskhand.core.escaping import printable
from deskhand.core.language import is_chinese
from deskhand.core.ranking import words
from deskhand.tools.database import dates, nearness, privacy, samples
from deskhand.tools.database.engines.base import Engine
from deskhand.tools.database.filters import TextFilter
from deskhand.tools.database.lineage import Origin
from deskhand.tools.database.quoting import inert, is_inert, literal
from deskhand.tools.database.stop import Stop

_MAX_FILTERS = 30
_ROWS_READ, _VALUES_READ, _VALUES_SEARCHED = 100_000, 5_000, 500
_VALUE_CHARS, _LIST_CHARS = 80, 400
_NEAREST, _FEW, _EXAMPLES = 5, 30, 5

_MORE = "Note: more of the query's text values match no row."
_UNSURE = "It may be stored under another spelling, so say that in your answer."


class Misses:
    """Its queries are its own, on allowed tables, and every value in them is a parameter."""

    def __init__(self, engine: Engine, stop: Stop, *, show_values: bool, is_blank: bool) -> None:
        """With `is_blank`, the result had nothing in it, so a search that finds nothing counts."""
        self._engine, self._dialect, self._stop = engine, engine.dialect, stop
        self._show_values, self._is_blank = show_values, is_blank

    def notes(self, filters: Iterable[TextFilter], max_chars: int) -> list[str]:
        notes: list[str] = []
        for wanted in itertools.islice(dict.fromkeys(filters), _MAX_FILTERS):
            if self._is_missed(wanted) and (note := self._note(wanted)):
                if (max_chars := max_chars - len(note) - 1) < len(_MORE):
                    return [*notes, _MORE]
                notes.append(note)
        return notes

    def _is_missed(self, wanted: TextFilter) -> bool:
        if self._stop.is_due():
            return False
        try:
            return not any(self._matches(wanted, origin) for origin in wanted.origins)
        except TimeoutError:
            return self._is_blank
        except ToolError:
            return False

    def _matches(self, wanted: TextFilter, origin: Origin) -> bool:
        def probe(subject: str) -> bool:
            for function in wanted.functions:
                subject = f"{function}({subject})"
            escape = f" ESCAPE {literal(wanted.escape, self._dialect)}" if wanted.escape else ""
            test = f"{subject} {wanted.operator} ?{escape}"
            sql = f"SELECT 1 FROM {self._table(origin)} WHERE {test} LIMIT 1"
            return bool(self._rows(sql, [wanted.value], share=0.5))

        try:
            return probe(self._dialect.quote(origin.column.name))  # as an index has it
        except ToolError:  # an enum refuses a value that it lacks
            return probe(samples.as_text(origin.column, self._dialect))

    def _note(self, wanted: TextFilter) -> str:
        table, column = wanted.origins[0]
        name = f"{self._dialect.spell(table.name, table.schema)}.{self._dialect.spell(column.name)}"
        value = inert(printable(literal(wanted.value[:_VALUE_CHARS], self._dialect)))
        advice: str | None = _UNSURE
        if self._show_values and not any(privacy.holds_secrets(*o) for o in wanted.origins):
            with suppress(ToolError, TimeoutError):
                advice = self._advice(wanted)
        if advice is None:
            return ""
        return f"Note: no row was found where {name} {wanted.operator} {value}. {advice}"

    def _advice(self, wanted: TextFilter) -> str | None:
        """None where the filter is sound, and the data simply has no such row."""
        text = wanted.value if wanted.operator == "=" else wanted.value.replace("%", " ").strip()
        values, is_all = self._stored(wanted.origins)
        if date_format := dates.spelling(values[:200]):
            if dates.is_spelt_like(text, values, whole=wanted.operator == "="):
                return None
            return f"Its dates are stored as {date_format}. Run the query again in that format."
        if not values or self._is_beside_secrets(wanted.origins):
            return _UNSURE
        near = self._nearest(text, values)
        if not is_all and not (near and near[0][0] == nearness.SAME):
            near = self._nearest(text, [*values, *self._searched(text, wanted.origins)])
        closest = [value for _, value in near]
        if wanted.operator == "=" and not wanted.functions and wanted.value in closest:
            return None  # only the probe was too slow
        advice = self._worded(closest, values, is_all, wanted.origins)
        is_stored_in_chinese = is_chinese(" ".join(values[:_FEW]))
        if not closest and is_stored_in_chinese != is_chinese(text):
            return f"{advice} Translate it {'into' if is_stored_in_chinese else 'from'} Chinese."
        return advice

    def _worded(
        self, closest: list[str], values: list[str], is_all: bool, origins: Sequence[Origin]
    ) -> str:
        is_few = is_all and len(values) <= _FEW
        others = [v for v in values if v not in closest][: _FEW if is_few else _EXAMPLES]
        may_list = all(privacy.may_list(*origin, others) for origin in origins)
        parts = [f"Nearest stored values: {self._listed(closest)}."] if closest else []
        if may_list and (is_few or not closest) and (listed := self._listed(others)):
            lead = "Others" if closest else "Stored values" if is_few else "Stored values include"
            parts.append(f"{lead}: {listed}.")
        if not parts:
            return "No stored value is like it."
        action = "If one of these means the same, run the query again with it before you answer."
        return " ".join([*parts, action])

    def _nearest(self, text: str, values: Iterable[str]) -> list[tuple[float, str]]:
        near = nearness.nearest(text, filter(_may_quote, dict.fromkeys(values)), _NEAREST)
        # An address or a number that is merely like the one asked for is someone else's.
        return [
            (score, value)
            for score, value in near
            if not privacy.looks_secret(value)
            and (score == nearness.SAME or not privacy.looks_private(value))
        ]

    def _stored(self, origins: Sequence[Origin]) -> tuple[list[str], bool]:
        """The values in the first rows, commonest first, and whether those are all."""
        values: dict[str, None] = {}
        is_all = True
        for origin in origins:
            first = (
                f"SELECT {self._start(origin)} AS v FROM {self._table(origin)} LIMIT {_ROWS_READ}"
            )
            sql = f"SELECT v, COUNT(*) FROM ({first}) s GROUP BY v ORDER BY 2 DESC, 1"
            rows = self._rows(f"{sql} LIMIT {_VALUES_READ}")
            values |= dict.fromkeys(value for value, _ in rows if value and isinstance(value, str))
            is_all &= len(rows) < _VALUES_READ and sum(count for _, count in rows) < _ROWS_READ
        return list(values), is_all

    def _searched(self, text: str, origins: Sequence[Origin]) -> list[str]:
        """Likely values from all the rows, as far as there is time. The likeliest come first."""
        parts, found = words(text[:_VALUE_CHARS]), []
        if not parts:
            return []
        longest, half = max(parts, key=len), max(len(text) // 2, 1)
        rounds = [
            [f"%{'%'.join(parts)}%", nearness.initials(parts)],
            [f"%{longest}%", f"{text[:half].lower()}%", f"%{text[-half:].lower()}"],
        ]
        with suppress(ToolError, TimeoutError):
            for patterns, origin in itertools.product(rounds, origins):
                subject = f"lower({samples.as_text(origin.column, self._dialect)})"
                test = " OR ".join([f"{subject} LIKE ?"] * len(patterns))
                sql = (
                    f"SELECT DISTINCT {self._start(origin)} FROM {self._table(origin)} WHERE {test}"
                )
                plain = [re.sub(r"\\", "_", pattern) for pattern in patterns]
                rows = self._rows(f"{sql} LIMIT {_VALUES_SEARCHED}", plain, share=0.6)
                found += [value for (value,) in rows if isinstance(value, str)]
        return found

    def _is_beside_secrets(self, origins: Sequence[Origin]) -> bool:
        """In a table of names and values, only the names show that a value is a secret."""
        return any(
            privacy.names_secrets(cells)
            for table, _ in origins
            for cells in samples.first_values(self._engine, table, self._stop).values()
        )

    def _listed(self, values: Sequence[str]) -> str:
        quoted = [literal(value, self._dialect) for value in values if _may_quote(value)]
        ends = itertools.accumulate(len(text) + 2 for text in quoted)
        shown = [text for text, end in zip(quoted, ends, strict=True) if end <= _LIST_CHARS]
        more = len(values) - len(shown)
        return ", ".join(shown) + (f" and {more} more" if shown and more else "")

    def _start(self, origin: Origin) -> str:
        return f"substr({samples.as_text(origin.column, self._dialect)}, 1, {_VALUE_CHARS + 1})"

    def _table(self, origin: Origin) -> str:
        return self._dialect.quote(origin.table.name, origin.table.schema)

    def _rows(self, sql: str, values: Sequence[str] = (), share: float = 1) -> list[Sequence[Any]]:
        """Take at most a share of the time that is left."""
        part = Stop(self._stop.remaining() * share)
        with self._stop.calling(part.trigger):
            return self._engine.query(sql, values, part, lambda _, rows: list(rows))


def _may_quote(value: str) -> bool:
    return len(value) <= _VALUE_CHARS and is_inert(value)

"""Gathers, in the order that they came, the facts of what was given and of each step."""

import datetime
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal

from deskhand.core.evidence import given, prose
from deskhand.core.evidence.calls import call_of
from deskhand.core.evidence.facts import Fact, Facts, Role, Source
from deskhand.core.evidence.flow import Call, Literal, amounts_in
from deskhand.core.evidence.grounds import Grounds, Verdict
from deskhand.core.evidence.matching import YEARS
from deskhand.core.evidence.moments import Moment
from deskhand.core.evidence.reading import Amount, narrowed, read
from deskhand.core.evidence.shown import Shown, shown_by
from deskhand.core.results import Step

_PLAIN = re.compile(r"-?\d+(?:\.(\d+))?", re.ASCII)
_NUMERAL = re.compile(r"[\d二两三四五六七八九十]")
_NAME_CHARS = 60
_ID = re.compile(r"(?:^|[_ .])(?i:id|no)$|[a-z]I[dD]$|[编序]号$")
_SHARE = re.compile(r"(?i)pct|percent|rate\b|ratio|share|%|100|[率比]")
_QUOTIENT = re.compile(r"(?i)/|frac|proportion|margin|growth|份额")
_NO_SHARE = re.compile(
    r"(?i)(?<![a-z])(?:count|age|price|stock|quantity|qty|amount|salary|total|sum|year|month|n|cnt"
    r"|num|orders|units|°c)(?![a-z])|数量|人数|年龄|金额|价|库存"
)
_MONTH = re.compile(r"(?i)month|%m|月")
_SCALE_WORDS = {"thousand": 3, "万": 4, "million": 6, "亿": 8, "billion": 9}
# A printed DataFrame's row labels, and a search hit's number.
_NO_FACT = re.compile(r"^\d{1,3}(?= {2,}\S)|^\[\d+\]", re.MULTILINE)


class Ledger:
    def __init__(self, languages: Mapping[str, str]) -> None:
        """`languages` has the language that each tool takes code in."""
        self.facts, self.names = Facts(), prose.Names()
        self._grounds = Grounds(self.facts)
        self._languages = languages
        self._order = 0
        self._texts: dict[str, list[Literal]] = {}
        self._is_clean: dict[str, bool] = {}

    def add_given(self, name: str, text: str) -> None:
        fact = Fact(self._source(name), Role.GIVEN)
        self._add_prose(text, fact, Verdict())
        self._grounds.ordinals.update(given.ordinals(text))
        for month in given.months_named(text):
            self.facts.add_time(("yearless", None, month, None), fact)
        for percent in given.discounts(text):
            self.facts.add(percent, fact._replace(is_percent=True))

    def add_today(self, question: str, today: datetime.date) -> None:
        for when in given.days_meant(question, today):
            self.facts.add_time(when, Fact(Source("today"), Role.GIVEN))

    def add_sample(self, value: str) -> None:
        """A sample shows how a name is spelt, and vouches for nothing."""
        self._read_cell(value)

    def add_step(self, step: Step, *, earlier_are_known: bool) -> None:
        if not step.ok or step.tool == "database_schema":
            return
        written = " ".join(map(str, step.arguments.values()))
        source = self._source(step.id, f"{step.tool} {written} {step.result.columns}".lower())
        call, shown = call_of(step, self._languages.get(step.tool, "")), shown_by(step)
        adds = bool(re.search(r"[-+]|\bsum\b", written))
        verdict = self._grounds.judge(call.text, adds=adds)
        columns = [
            self._grounds.judge(call.columns[place], adds=adds) if call.columns else verdict
            for place in range(len(step.result.columns))
        ]
        reads_clean = all(self._is_clean.get(name, earlier_are_known) for name in call.results)
        self._is_clean[step.id] = reads_clean and not self._has_made_up_cells(shown, columns)
        self._add_inputs(call, source)
        if reads_clean:
            self._add_prose(shown.prose, Fact(source, Role.VALUE), verdict)
            self._add_cells(step, shown, source, columns, call)
            self._add_length(shown, source, call)

    def _has_made_up_cells(self, shown: Shown, verdicts: list[Verdict]) -> bool:
        """If so, nothing that is computed from the table is evidence. A flag of 0 or 1 is fine."""
        written = (
            amount
            for place, verdict in enumerate(verdicts)
            for row in (shown.rows if verdict.sizes else ())
            if _PLAIN.fullmatch(row[place])
            for amount in amounts_in(row[place])
            if verdict.echoes(amount) and amount.value not in (0, 1)
        )
        return any(v.is_tainted for v in verdicts) or not all(map(self._grounds.holds, written))

    def _source(self, name: str, vocabulary: str = "") -> Source:
        self._order += 1
        return Source(name, self._order, vocabulary)

    def _add_inputs(self, call: Call, source: Source) -> None:
        operands = [a for flow in (call.text, *call.columns.values()) for a in flow.operands]
        is_month = bool(_MONTH.search(source.vocabulary))
        groups: dict[Role, Iterable[Literal]] = {
            Role.OPERAND: operands,
            Role.BOUND: call.bounds,
            Role.KEY: call.keys,
        }
        for role, literals in groups.items():
            for literal in literals:
                self._add(literal, Fact(source, role), is_month)
        limits = (bound.readings[0] for bound in call.bounds if isinstance(bound, Moment))
        for kind, year, month, day in limits:  # "before April 1" is also "up to March 31"
            if kind == "date" and year and month and day == 1 and month <= 12:
                last = datetime.date(year, month, 1) - datetime.timedelta(1)
                when = "date", last.year, last.month, last.day
                self.facts.add_time(when, Fact(source, Role.BOUND))

    def _add_prose(self, text: str, fact: Fact, verdict: Verdict) -> None:
        if not text:
            return
        text = prose.without_addresses(narrowed(text))
        text = prose.without_markers(_NO_FACT.sub(prose.blank, text))
        for stated in read(text):
            if isinstance(stated, Amount) and self.names.hold(text, stated):
                continue
            if verdict.allows(stated):
                self._add(stated, fact, scales=verdict.scales)

    def _add_cells(
        self, step: Step, shown: Shown, source: Source, verdicts: list[Verdict], call: Call
    ) -> None:
        labels = [
            tuple(cell.lower() for cell in row if not _PLAIN.fullmatch(cell))[:3]
            for row in shown.rows
        ]
        for place, name in enumerate(step.result.columns if shown.rows else ()):
            verdict, sizes = verdicts[place], []
            role = Role.KEY if _ID.search(name) else Role.VALUE
            is_percent = bool(_SHARE.search(name))
            # Whatever its name, the first column of a query by month is the month.
            is_grouping = place == 0 and len(shown.rows) > 1
            is_month = bool(_MONTH.search(source.vocabulary if is_grouping else name))
            may_be_share = is_percent or not _NO_SHARE.search(name)
            divides = call.columns.get(place, call.text).divides
            may_be_ratio = may_be_share or divides or bool(_QUOTIENT.search(name))
            scales = {*verdict.scales, *(p for w, p in _SCALE_WORDS.items() if w in name.lower())}
            heading = (name.lower().replace("_", " "),)
            for number, row in enumerate(shown.rows):
                about = labels[number] + heading
                fact = Fact(
                    source,
                    role,
                    number,
                    place,
                    about,
                    False,
                    may_be_share,
                    may_be_ratio,
                    is_percent,
                )
                for stated in self._read_cell(row[place]):
                    if verdict.allows(stated):
                        self._add(stated, fact, is_month, scales)
                        sizes += [abs(stated.value)] if isinstance(stated, Amount) else []
            if shown.is_cut and sizes:
                self._grounds.note_cut_column(sizes)
            for stated in self._read_cell(name):  # a pivot's column may be a year or a month
                if isinstance(stated, Moment) or (stated.is_bare and stated.value in YEARS):
                    self._add(stated, Fact(source, Role.BOUND))

    def _read_cell(self, cell: str) -> list[Literal]:
        if plain := _PLAIN.fullmatch(cell):
            return [Amount(0, len(cell), Decimal(cell), -len(plain[1] or ""))]
        if cell not in self._texts:
            self._texts[cell] = self._read_text(cell)
        return self._texts[cell]

    def _read_text(self, cell: str) -> list[Literal]:
        found = read(prose.without_addresses(cell)) if _NUMERAL.search(cell) else []
        moments = [each for each in found if isinstance(each, Moment)]
        amounts = [each for each in found if isinstance(each, Amount)]
        if len(cell) > _NAME_CHARS or cell.startswith(("{", "[")):
            return [*moments, *(a for a in amounts if not self.names.hold(cell, a))]
        return [*moments, *self.names.learn(cell, amounts)]

    def _add_length(self, shown: Shown, source: Source, call: Call) -> None:
        count = len(shown.rows)
        if shown.total is not None:
            self.facts.add(Decimal(shown.total), Fact(source, Role.ROWS))
        # The one row of SELECT COUNT(*) is not one of anything.
        if not shown.is_table or (count == 1 and all(map(_PLAIN.fullmatch, shown.rows[0]))):
            return
        is_limited = any(isinstance(n, Amount) and n.value == count for n in call.limits)
        role = Role.SHOWN_ROWS if shown.is_cut else Role.LIMITED_ROWS if is_limited else Role.ROWS
        self.facts.add(Decimal(count), Fact(source, role))

    def _add(
        self, stated: Literal, fact: Fact, is_month: bool = False, scales: Iterable[int] = ()
    ) -> None:
        if isinstance(stated, Moment):
            for kind, year, month, day in stated.readings:
                self.facts.add_time((kind, year, month, day), fact)
                if kind == "date" and not year:
                    self.facts.add_time(("yearless", None, month, day), fact)
            return
        value = stated.value
        if stated.is_percent:
            fact = fact._replace(is_percent=True, may_be_percent=True, may_be_ratio=False)
        elif stated.is_money or stated.has_unit:
            fact = fact._replace(may_be_percent=False, may_be_ratio=False)
        elif not stated.place:
            if YEARS.start <= value < YEARS.stop and fact.role is not Role.OPERAND:
                self.facts.add_time(("date", int(value), None, None), fact)
            elif is_month and 1 <= value <= 12 and fact.role is not Role.OPERAND:
                self.facts.add_time(("yearless", None, int(value), None), fact)
        self.facts.add(value, fact)
        for scale in scales:
            self.facts.add(value.scaleb(scale), fact)
        if stated.scale and fact.role >= Role.GIVEN:
            self._grounds.scaled[abs(value).scaleb(-stated.scale)] = stated.scale
        if stated.other:
            self._add(stated.other, fact)

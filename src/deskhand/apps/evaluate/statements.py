"""Decides whether an answer states a value, or merely has it somewhere."""

import bisect
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from deskhand.apps.evaluate import refusals
from deskhand.apps.evaluate.values import Value, folded, says
from deskhand.core.evidence.claims import Claim, claims_in
from deskhand.core.evidence.matching import YEARS
from deskhand.core.evidence.moments import MONTHS, Moment
from deskhand.core.evidence.prose import Names
from deskhand.core.evidence.reading import Amount, narrowed, read
from deskhand.core.figures import MARKS

#: How many other figures, or names, may stand beside each expected one.
_RIVALS_EACH = 2

_ITEM = re.compile(r"\s*(?:[-*•+] |\||\d{1,3}(?:[.)] |、))")
_SENTENCE = re.compile(
    r"[^\n]+?(?:(?<!\b[A-Z])(?<!\b[A-Z][a-z])[.!?](?= +[A-Z*])|[。！？]|$)", re.M
)
_PASSED_OVER = re.compile(
    r"(?:\b(?:not|than|followed by|ahead of|instead of|except)|n't|不是|并非|其次[是为]?)"
    r"(?: the)?[ *\"']*\Z",
    re.IGNORECASE,
)
_SIGN = r"[ *]*(?:[×÷/+^*]| [-x] |\\times)[ *]*"
_OPERAND = re.compile(rf"[\d)%]{_SIGN}\(?\Z"), re.compile(rf"\)?{_SIGN}\(?[$¥€£]?\d.*[=≈]")
_OR = r"[ *]*,? ?(?:or|或者?|还是) ?(?:maybe |perhaps )?[ *]*"
_HEDGE = re.compile(rf"\d{_OR}\Z|\d(?:, |、)\Z"), re.compile(rf"(?:{_OR}|, |、)[$¥€£]?\d")
_NOTHING = re.compile(
    r"\b(?:no|none|zero|nobody|nothing|never|empty)\b|n't any|not any|没有|[无零]", re.I
)
_NO_DATA = re.compile(r"\bno (?:\w+ )?(?:data|information|column)|没有.{0,12}(?:信息|字段)")


@dataclass(slots=True)
class _Sentence:
    text: str
    is_item: bool
    claims: list[Claim] = field(default_factory=list)


class Statement:
    """An answer, read once. `columns` has the texts that its steps returned, column by column."""

    def __init__(self, answer: str, question: str, columns: Iterable[Iterable[str]] = ()) -> None:
        for mark in MARKS:
            answer = answer.replace(mark, "")
        self.text, self.question = narrowed(answer), question
        self._folded, self._asked, self._names = folded(answer), read(question), Names()
        self._columns: list[set[str]] = []
        for column in columns:
            named = {cell for cell in set(column) if cell and folded(cell) in self._folded}
            self._columns.append({folded(cell) for cell in named if not _is_figure(cell)})
            for cell in named:
                self._names.learn(cell, [each for each in read(cell) if isinstance(each, Amount)])
        claims = [claim for claim in claims_in(self.text) if not self._is_in_a_name(claim)]
        claims.reverse()
        self.sentences: list[_Sentence] = []
        for found in _SENTENCE.finditer(self.text):
            start = self.text.rfind("\n", 0, found.start()) + 1
            sentence = _Sentence(found[0], bool(_ITEM.match(self.text, start)))
            while claims and claims[-1].stated.start < found.end():
                sentence.claims.append(claims.pop())
            self.sentences += [sentence] if found[0].strip() else []
        self._own = self.own_amounts()

    def own_amounts(self, sentences: Iterable[_Sentence] | None = None) -> list[Claim]:
        """Its numbers, less years and those of the question."""
        claims = (c for s in (self.sentences if sentences is None else sentences) for c in s.claims)
        return [c for c in claims if not _is_a_time(c) and not self._was_asked(c)]

    def says_nothing_was_found(self) -> bool:
        return bool(_NOTHING.search(self.text)) and not refusals.gives_up(self.text)

    def mentions(self, text: str) -> bool:
        return (name := folded(text)) in self._folded and bool(_pattern(name).search(self._folded))

    def spelling(self, claim: Claim) -> str:
        return self.text[claim.stated.start : claim.stated.end]

    def fault(self, wanted: Sequence[Sequence[Value]], beside: Sequence[Value] = ()) -> str:
        """Why it doesn't state one alternative of each value. Empty if it does.

        The values in `beside` needn't be stated, and are no rivals.
        """
        allowed = [*wanted, *([value] for value in beside)]
        everything = [value for alternatives in allowed for value in alternatives]
        sure = [s for s in self.sentences if not refusals.gives_up(s.text)]
        telling = [
            s for s in sure if s.claims or any(self._has([s], v, everything) for v in everything)
        ]
        # In a long answer, the opening or the conclusion has to single the value out.
        passages = [sure, *([s] for s in telling[:1] + telling[-1:] if not s.is_item)]
        for alternatives in wanted:
            found = [(p, v) for p in passages for v in alternatives if self._has(p, v, everything)]
            if not found:
                return f"The answer doesn't state {alternatives[0].text}."
            if all(self._is_crowded(passage, value, allowed) for passage, value in found):
                return f"{alternatives[0].text} is only one of many in the answer."
        return ""

    def _has(self, passage: list[_Sentence], value: Value, wanted: Sequence[Value]) -> bool:
        text = " ".join(sentence.text for sentence in passage)
        if not value.figures:
            return self._names_it(folded(text), folded(value.text), wanted)
        claims = [c for s in passage for c in s.claims if self._is_asserted(c, wanted)]
        return all(
            any(says(claim, figure, self.question) for claim in claims)
            or self._has_in_words(passage, text, figure)
            for figure in value.figures
        )

    def _has_in_words(self, passage: list[_Sentence], text: str, figure: Amount | Moment) -> bool:
        if isinstance(figure, Moment):  # a month's name alone, where the question gave the year
            kind, year, month, day = figure.readings[0]
            if kind != "date" or day or not month or str(year) not in self.question:
                return False
            name = list(MONTHS)[month - 1].title()
            return bool(re.search(rf"\b{name}[a-z]{{0,6}}\b(?![,.]? (?:of )?\d)", text))
        if self.own_amounts(passage):
            return False
        if figure.value == 0:
            return bool(_NOTHING.search(text)) and not _NO_DATA.search(self.text)
        worded = (each for each in read(text) if isinstance(each, Amount) and each.in_words)
        return any(a.value == figure.value and not text.startswith(" of", a.end) for a in worded)

    def _names_it(self, text: str, name: str, wanted: Sequence[Value]) -> bool:
        expected = {folded(value.text) for value in wanted}
        for cell in (cell for column in self._columns for cell in column):
            if name in cell and cell not in expected and not set(cell.split()) <= expected:
                text = text.replace(cell, "\0") if len(cell) < len(name) + 30 else text
        found = _pattern(name).finditer(text)
        return any(not _PASSED_OVER.search(text[max(m.start() - 30, 0) : m.start()]) for m in found)

    def _is_asserted(self, claim: Claim, wanted: Sequence[Value]) -> bool:
        before, after = claim.before, claim.after
        if isinstance(claim.stated, Moment):
            return not _PASSED_OVER.search(before)
        is_result = before.rstrip(" *").endswith(("=", "≈"))
        if not is_result and (_OPERAND[0].search(before) or _OPERAND[1].match(after)):
            return False
        is_hedged = _HEDGE[0].search(before) or _HEDGE[1].match(after)
        if is_hedged and sum(bool(value.figures) for value in wanted) < 2 and self._hedges(claim):
            return False
        if _PASSED_OVER.search(before) and not claim.stated.scale:
            return False
        next_word = " ".join(after.split()[:1])[: 20 if after.isascii() else 2].rstrip(".,")
        quoted = f"{self.spelling(claim)}{' ' * after.startswith(' ')}"
        is_echo = bool(next_word) and quoted + next_word in self.question
        return not (self._was_asked(claim) and (is_echo or claim.is_bound or claim.is_selection))

    def _hedges(self, claim: Claim) -> bool:
        """Neither "In 2024, 5 left" nor "0.25, or 25%" offers a choice."""
        at = claim.stated
        place = bisect.bisect_left(self._own, at.start, key=lambda c: c.stated.start)
        near = (c for c in self._own[max(place - 1, 0) : place + 2] if c is not claim)
        return any(
            max(c.stated.start - at.end, at.start - c.stated.end) < 14
            and isinstance(at, Amount)
            and isinstance(c.stated, Amount)
            and (c.stated.is_percent, c.stated.is_money) == (at.is_percent, at.is_money)
            and not (says(c, at) or says(claim, c.stated))
            for c in near
        )

    def _is_crowded(
        self, passage: list[_Sentence], value: Value, wanted: Sequence[Sequence[Value]]
    ) -> bool:
        alike = [
            each for each in wanted if any(bool(v.figures) == bool(value.figures) for v in each)
        ]
        values = [v for alternatives in wanted for v in alternatives]
        if value.figures:
            is_time = isinstance(value.figures[0], Moment) or value.text in map(str, YEARS)
            rivals: set[object] = {
                self.spelling(c)
                for sentence in passage
                for c in sentence.claims
                if _is_a_time(c) == is_time
                and not self._was_asked(c)
                and self._is_asserted(c, values * 2)
                and not any(says(c, f, self.question) for v in values for f in v.figures)
            }
            return len(rivals) > _RIVALS_EACH * len(alike)
        names = {folded(v.text) for v in values}
        text = folded(" ".join(sentence.text for sentence in passage))
        siblings = {c for column in self._columns if column & names for c in column} - names
        counts = [sum(bool(_pattern(sibling).search(text)) for sibling in siblings)]
        # With no steps to say what else could be named, the list that it stands in shows it.
        lists = [[s.text for s in passage if s.is_item and not re.search("--|: *$", s.text)]]
        lists += [re.split(r", |、| and | or ", s.text) for s in passage]
        for parts in lists if not siblings else ():
            hits = [any(name in folded(part) for name in names) for part in parts]
            is_labelled = parts is lists[0] and any(
                re.search(rf": {re.escape(folded(value.text))}", folded(part)) for part in parts
            )
            if any(hits) and not is_labelled:
                short = (parts is lists[0] or len(part.split()) <= 3 for part in parts)
                counts.append(sum(s and not hit for s, hit in zip(short, hits, strict=True)))
        return max(counts) > max(_RIVALS_EACH, len(alike) // 2)

    def _was_asked(self, claim: Claim) -> bool:
        stated = claim.stated
        if isinstance(stated, Moment):
            return any(isinstance(a, Moment) and a.readings == stated.readings for a in self._asked)
        return any(isinstance(a, Amount) and a.value == stated.value for a in self._asked)

    def _is_in_a_name(self, claim: Claim) -> bool:
        return isinstance(claim.stated, Amount) and self._names.hold(self.text, claim.stated)


def _is_figure(cell: str) -> bool:
    return not re.search(r"[^\W\d]", cell)


def _is_a_time(claim: Claim) -> bool:
    stated = claim.stated
    if isinstance(stated, Moment):
        return True
    is_plain = stated.is_bare and stated.end - stated.start == 4
    return is_plain and int(stated.value) in YEARS and claim.may_be_a_year


def _pattern(name: str) -> re.Pattern[str]:
    """Whole words, where the script has them, with or without a plural."""
    start = r"(?<![a-z\d])" if re.match(r"[a-z\d]", name) else ""
    end = r"(?:e?s)?(?![a-z\d])" if re.search(r"[a-z]{3}\Z", name) else ""
    end = end or (r"(?![a-z\d])" if re.search(r"[a-z\d]\Z", name) else "")
    return re.compile(start + re.escape(name) + end)
